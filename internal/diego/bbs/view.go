package bbs

import (
	"cmp"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/diego/translate"
	"github.com/belay-run/belay/internal/server/state"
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

func (v *view) externalSlot(guid string, index int32) *diego.Slot {
	return newest(v, recordKey{records.KindSlot, guid, index}, records.Slot(v.snapshot, guid, index))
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
	if desired := newest(v, recordKey{records.KindDesired, guid, 0},
		records.Desired.Get(v.snapshot, guid)); desired != nil {
		return desired
	}
	app := v.app(guid)
	if !native(app) || app.Deleted {
		return nil
	}
	revision := newest(v, recordKey{state.KindRevision, guid, app.Revision}, v.snapshot.Revision(guid, app.Revision))
	return translate.Desired(app, revision.GetSpec())
}
