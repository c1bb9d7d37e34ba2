package bbs

import (
	"cmp"
	"iter"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/bbs/diego"
	"github.com/belay-run/belay/internal/bbs/foreign"
	"github.com/belay-run/belay/internal/bbs/translate"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// view shows the state in Diego's terms: that of a snapshot, with the commits applied to it since.
type view struct {
	snapshot *state.Snapshot
	newer    map[recordKey]proto.Message
}

type recordKey struct {
	kind   state.Kind
	name   string
	number int32
}

func (v *view) apply(commit *state.Commit) {
	if v.newer == nil {
		v.newer = map[recordKey]proto.Message{}
	}
	for _, change := range commit.Changes {
		switch r := cmp.Or(change.After, change.Before).(type) {
		case *model.App, *model.Cell, *diego.DesiredLRP:
			v.newer[recordKey{change.Kind, change.Name, 0}] = change.After
		case *model.Revision:
			v.newer[recordKey{change.Kind, r.App, r.Number}] = change.After
		case *model.Slot:
			v.newer[recordKey{change.Kind, r.App, r.Index}] = change.After
		case *diego.Slot:
			v.newer[recordKey{change.Kind, r.ProcessGuid, r.Index}] = change.After
		}
	}
}

func newest[R proto.Message](v *view, key recordKey, inSnapshot R) R {
	if record, changed := v.newer[key]; changed {
		inSnapshot, _ = record.(R)
	}
	return inSnapshot
}

func (v *view) app(name string) *model.App {
	return newest(v, recordKey{state.KindApp, name, 0}, v.snapshot.App(name))
}

func (v *view) cell(name string) *model.Cell {
	return newest(v, recordKey{state.KindCell, name, 0}, v.snapshot.Cell(name))
}

func (v *view) slot(app string, index int32) *model.Slot {
	return newest(v, recordKey{state.KindSlot, app, index}, v.snapshot.Slot(app, index))
}

func (v *view) foreignSlot(guid string, index int32) *diego.Slot {
	return newest(v, recordKey{state.KindGuestSlot, guid, index}, v.snapshot.GuestSlot(guid, index))
}

// appendSlots adds the keys of some of the snapshot's slots, and of all that have changed since.
func (v *view) appendSlots(keys []slotKey, slots iter.Seq[*model.Slot]) []slotKey {
	for slot := range slots {
		keys = append(keys, slotKey{slot.App, slot.Index})
	}
	for key := range v.newer {
		if key.kind == state.KindSlot {
			keys = append(keys, slotKey{key.name, key.number})
		}
	}
	return keys
}

// desired finds a desired LRP, or a native app shown as one.
func (v *view) desired(guid string) *diego.DesiredLRP {
	if desired := newest(v, recordKey{state.KindGuestApp, guid, 0}, v.snapshot.GuestApp(guid)); desired != nil {
		return desired
	}
	app := v.app(guid)
	if !native(app) || app.Deleted {
		return nil
	}
	revision := newest(v, recordKey{state.KindRevision, guid, app.Revision}, v.snapshot.Revision(guid, app.Revision))
	return translate.Desired(app, revision.GetSpec())
}

// ownSlots shows slots on belay's cells as actual LRPs. It remembers the last app, so slots should come
// app by app.
type ownSlots struct {
	*view
	guid   string
	domain string
	ports  []uint32
}

// turnTo reports whether the app is shown at all.
func (o *ownSlots) turnTo(guid string) bool {
	if o.guid != guid {
		o.guid, o.domain, o.ports = guid, "", nil
		if desired := o.desired(guid); desired != nil {
			o.domain, o.ports = desired.Domain, translate.Ports(desired)
		}
	}
	return o.domain != ""
}

// actuals are the records of one index. Any may be nil.
type actuals struct{ ordinary, evacuating, suspect *diego.ActualLRP }

func (a actuals) all() [3]*diego.ActualLRP {
	return [...]*diego.ActualLRP{a.ordinary, a.evacuating, a.suspect}
}

func foreignActuals(slot *diego.Slot) actuals {
	return actuals{slot.GetOrdinary(), slot.GetEvacuating(), slot.GetSuspect()}
}

func (o *ownSlots) actuals(slot *model.Slot) actuals {
	if slot == nil || !o.turnTo(slot.App) {
		return actuals{}
	}
	a := actuals{
		o.actual(slot, slot.Current, diego.ActualLRP_ORDINARY),
		o.actual(slot, slot.Outgoing, diego.ActualLRP_EVACUATING),
		o.actual(slot, slot.Suspect, diego.ActualLRP_SUSPECT),
	}
	if a.ordinary != nil && slot.Crashes > 0 {
		a.ordinary.CrashCount, a.ordinary.CrashReason = slot.Crashes, slot.LastCrash.GetReason()
	}
	return a
}

func (o *ownSlots) actual(slot *model.Slot, instance *model.Instance, presence diego.ActualLRP_Presence) *diego.ActualLRP {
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
		a.State = foreign.Claimed
	case model.State_STATE_RUNNING:
		a.State, a.ActualLrpNetInfo, a.AvailabilityZone = foreign.Running, o.netInfo(instance), o.cell(instance.Cell).GetZone()
	case model.State_STATE_CRASHED:
		a.State = foreign.Crashed
	default:
		a.State, a.PlacementError = foreign.Unclaimed, instance.Problem
	}
	if instance.Assigned() {
		a.ActualLrpInstanceKey.InstanceGuid, a.ActualLrpInstanceKey.CellId = instance.Id, instance.Cell
	}
	return a
}

func (o *ownSlots) netInfo(instance *model.Instance) *diego.ActualLRPNetInfo {
	info := &diego.ActualLRPNetInfo{Address: instance.Ip, InstanceAddress: instance.Ip, PreferredAddress: diego.ActualLRPNetInfo_HOST}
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
	if a.suspect != nil && a.ordinary.GetState() != foreign.Running {
		return &diego.ActualLRPGroup{Instance: a.suspect, Evacuating: a.evacuating}
	}
	return &diego.ActualLRPGroup{Instance: a.ordinary, Evacuating: a.evacuating}
}
