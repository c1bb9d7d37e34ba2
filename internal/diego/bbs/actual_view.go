package bbs

import (
	"cmp"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/external"
	"github.com/belay-run/belay/internal/diego/translate"
)

// ownSlots shows slots on belay's cells as actual LRPs. It remembers the last app, so slots should come
// app by app.
type ownSlots struct {
	*view
	guid   string
	domain string
	ports  []uint32
}

// selectApp looks up the domain and the ports of an app, and reports whether the app is shown at all.
func (o *ownSlots) selectApp(guid string) bool {
	if o.guid != guid {
		o.guid, o.domain, o.ports = guid, "", nil
		if desired := o.desired(guid); desired != nil {
			o.domain = desired.Domain
			o.ports = translate.Ports(desired)
		}
	}
	return o.domain != ""
}

// actuals are the records of one index. Any may be nil.
type actuals struct{ ordinary, evacuating, suspect *diego.ActualLRP }

func (a actuals) all() [3]*diego.ActualLRP {
	return [...]*diego.ActualLRP{a.ordinary, a.evacuating, a.suspect}
}

func externalActuals(slot *diego.Slot) actuals {
	return actuals{slot.GetOrdinary(), slot.GetEvacuating(), slot.GetSuspect()}
}

func (o *ownSlots) actuals(slot *model.Slot) actuals {
	if slot == nil || !o.selectApp(slot.App) {
		return actuals{}
	}
	a := actuals{
		o.actual(slot, slot.Current, diego.ActualLRP_ORDINARY),
		o.actual(slot, slot.Outgoing, diego.ActualLRP_EVACUATING),
		o.actual(slot, slot.Suspect, diego.ActualLRP_SUSPECT),
	}
	if a.ordinary != nil && slot.Crashes > 0 {
		a.ordinary.CrashCount = slot.Crashes
		a.ordinary.CrashReason = slot.LastCrash.GetReason()
	}
	return a
}

func (o *ownSlots) actual(
	slot *model.Slot, instance *model.Instance, presence diego.ActualLRP_Presence,
) *diego.ActualLRP {
	if instance == nil {
		return nil
	}
	a := &diego.ActualLRP{
		ActualLrpKey:         &diego.ActualLRPKey{ProcessGuid: slot.App, Index: slot.Index, Domain: o.domain},
		ActualLrpInstanceKey: &diego.ActualLRPInstanceKey{},
		ActualLrpNetInfo:     &diego.ActualLRPNetInfo{},
		// Index zero is left for the unclaimed step of an instance that is made and placed in one commit.
		ModificationTag: &diego.ModificationTag{Epoch: instance.Id, Index: instance.Version + 1},
		Since:           nanoseconds(cmp.Or(instance.Since, instance.CreatedAt)),
		Presence:        presence,
		Routable:        new(instance.Ready),
	}
	state := instance.State
	if instance.Started {
		state = model.State_STATE_RUNNING // To Diego that follows the checks, and readiness only makes it routable.
	}
	switch state {
	case model.State_STATE_STARTING:
		a.State = external.Claimed
	case model.State_STATE_RUNNING:
		a.State = external.Running
		a.ActualLrpNetInfo = o.netInfo(instance)
		a.AvailabilityZone = o.cell(instance.Cell).GetZone()
	case model.State_STATE_CRASHED:
		a.State = external.Crashed
	default:
		a.State, a.PlacementError = external.Unclaimed, instance.Problem
	}
	if instance.Assigned() {
		a.ActualLrpInstanceKey.InstanceGuid, a.ActualLrpInstanceKey.CellId = instance.Id, instance.Cell
	}
	return a
}

func (o *ownSlots) netInfo(instance *model.Instance) *diego.ActualLRPNetInfo {
	info := &diego.ActualLRPNetInfo{
		Address:          instance.Ip,
		InstanceAddress:  instance.Ip,
		PreferredAddress: diego.ActualLRPNetInfo_HOST,
	}
	for i, port := range instance.Ports {
		if i < len(o.ports) && o.ports[i] != 0 {
			info.Ports = append(info.Ports, &diego.PortMapping{ContainerPort: o.ports[i], HostPort: uint32(port)})
		}
	}
	return info
}

func nanoseconds(t *timestamppb.Timestamp) int64 {
	if t == nil {
		return 0
	}
	return t.AsTime().UnixNano()
}

// group is the deprecated form of an index, which has room for only one of ordinary and suspect.
func (a actuals) group() *diego.ActualLRPGroup {
	if a.suspect != nil && a.ordinary.GetState() != external.Running {
		return &diego.ActualLRPGroup{Instance: a.suspect, Evacuating: a.evacuating}
	}
	return &diego.ActualLRPGroup{Instance: a.ordinary, Evacuating: a.evacuating}
}
