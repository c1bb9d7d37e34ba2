package bbs

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"iter"
	"math"
	"net/netip"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/external"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/diego/translate"
	"github.com/belay-run/belay/internal/server/state"
)

// Slots implements control.Guest.
func (g *Guest) Slots(s *state.Snapshot, app string) iter.Seq[*model.Slot] {
	return func(yield func(*model.Slot) bool) {
		var a *guestApp
		for stored := range records.SlotsOf(s, app) {
			if a == nil {
				a = findGuestApp(s, app)
			}
			if slot := a.slot(stored); slot != nil && !yield(slot) {
				return
			}
		}
	}
}

// Slot implements control.Guest.
func (g *Guest) Slot(s *state.Snapshot, app string, index int32) *model.Slot {
	stored := records.Slot(s, app, index)
	if stored == nil {
		return nil
	}
	return findGuestApp(s, app).slot(stored)
}

// SlotOf implements control.Guest.
func (g *Guest) SlotOf(change state.Change) (app string, index int32, ok bool) {
	slot := cmp.Or(state.Records[*diego.Slot](change))
	return slot.GetProcessGuid(), slot.GetIndex(), slot != nil
}

// guestApp shows the external records of one desired LRP in belay's terms.
type guestApp struct {
	desired  *diego.DesiredLRP
	revision int32
	// ports is worked out when it is first needed.
	ports []uint32
}

func findGuestApp(s *state.Snapshot, name string) *guestApp {
	return &guestApp{desired: records.Desired.Get(s, name), revision: s.App(name).GetRevision()}
}

func (a *guestApp) slot(stored *diego.Slot) *model.Slot {
	if a.desired == nil {
		return nil
	}
	slot := &model.Slot{
		App:      stored.ProcessGuid,
		Index:    stored.Index,
		Crashes:  stored.Ordinary.GetCrashCount(),
		Current:  a.instance(stored.Ordinary),
		Outgoing: a.instance(stored.Evacuating),
		Suspect:  a.instance(stored.Suspect),
	}
	if current := slot.Current; current != nil {
		if stored.Retired {
			current.Ready, current.Problem = false, "it is retired, and its cell has yet to remove it"
		}
		if stored.Due != 0 {
			current.RetryAt = timestamp(stored.Due)
		}
	}
	if crash := stored.LastCrash; crash != nil {
		slot.LastCrash = &model.Crash{
			Index: stored.Index, Revision: a.revision, Cell: crash.ActualLrpInstanceKey.GetCellId(),
			Time: timestamp(crash.Since), Reason: validUTF8(crash.CrashReason),
		}
	}
	if slot.Current == nil && slot.Outgoing == nil && slot.Suspect == nil {
		return nil
	}
	return slot
}

var instanceStates = map[string]model.State{
	external.Unclaimed: model.State_STATE_PENDING,
	external.Claimed:   model.State_STATE_STARTING,
	external.Running:   model.State_STATE_RUNNING,
	external.Crashed:   model.State_STATE_CRASHED,
}

func (a *guestApp) instance(lrp *diego.ActualLRP) *model.Instance {
	wanted := external.Wanted(a.desired, lrp.GetActualLrpKey().GetIndex())
	if lrp == nil || !wanted && lrp.State == external.Unclaimed {
		return nil
	}
	since := timestamp(lrp.Since)
	instance := &model.Instance{
		Revision:  a.revision,
		State:     instanceStates[lrp.State],
		CreatedAt: since,
		Since:     since,
		Cell:      lrp.ActualLrpInstanceKey.GetCellId(),
		Memory:    int64(a.desired.MemoryMb) << 20,
		Problem:   validUTF8(lrp.PlacementError),
	}
	if lrp.State == external.Running {
		instance.ReadyAt = since
		instance.Ip, instance.Ports = a.address(lrp.ActualLrpNetInfo)
		instance.Ready = wanted && lrp.GetRoutable() && instance.Ip != ""
	}
	instance.Id = instanceID(lrp, instance)
	return instance
}

// address is where routers reach an instance, or empty if its cell named no IP address.
func (a *guestApp) address(info *diego.ActualLRPNetInfo) (ip string, ports []int32) {
	ip = info.GetAddress()
	direct := info.GetPreferredAddress() == diego.ActualLRPNetInfo_INSTANCE && info.InstanceAddress != ""
	if direct {
		ip = info.InstanceAddress
	}
	if parsed, err := netip.ParseAddr(ip); err != nil || parsed.Zone() != "" {
		return "", nil
	}
	if a.ports == nil {
		a.ports = translate.Ports(a.desired)
	}
	ports = make([]int32, len(a.ports))
	for i, containerPort := range a.ports {
		for _, mapping := range info.Ports {
			port := mapping.GetHostPort()
			if direct {
				port = containerPort
			}
			if containerPort != 0 && mapping.GetContainerPort() == containerPort && port <= math.MaxUint16 {
				ports[i] = int32(port)
			}
		}
	}
	return ip, ports
}

// instanceID is unique although clients choose instance guids. It stays when a record turns evacuating or
// suspect, and changes with its address, which routers take to be fixed for an ID.
func instanceID(lrp *diego.ActualLRP, instance *model.Instance) string {
	name := cmp.Or(lrp.ActualLrpInstanceKey.GetInstanceGuid(), lrp.ModificationTag.GetEpoch())
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %q %q %s %d",
		lrp.ActualLrpKey.GetProcessGuid(), lrp.ActualLrpKey.GetIndex(), name, instance.Cell, instance.Ip,
		instance.Ports))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:10]))
}

func timestamp(nanoseconds int64) *timestamppb.Timestamp {
	return timestamppb.New(time.Unix(0, nanoseconds))
}

// validUTF8 makes a client's string fit for belay's own messages, which unlike Diego's must be UTF-8.
func validUTF8(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
