package bbs

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/diego/translate"
	"github.com/belay-run/belay/internal/server/state"
)

// topic is one kind of event in one of its forms. A stream is one or two topics.
type topic int

const (
	desiredV0 topic = iota
	desiredV3
	instances
	groups
	tasksV0
	tasksV3

	topicCount
)

// event is a server-sent event, all but its ID.
type event struct {
	text []byte
	// cells are the filters that let it through. With none, all do.
	cells []string
}

func (e event) concerns(cell string) bool {
	return cell == "" || len(e.cells) == 0 || slices.Contains(e.cells, cell)
}

// encoder gathers events, and keeps the first error.
type encoder struct {
	events []event
	err    error
}

func (e *encoder) emit(name string, payload proto.Message, cells ...string) {
	data, err := proto.Marshal(payload)
	if err != nil {
		e.err = cmp.Or(e.err, fmt.Errorf("encode %s: %w", name, err))
		return
	}
	text := make([]byte, 0, len("event: \ndata: \n\n")+len(name)+base64.StdEncoding.EncodedLen(len(data)))
	text = append(append(append(text, "event: "...), name...), "\ndata: "...)
	text = append(base64.StdEncoding.AppendEncode(text, data), "\n\n"...)
	e.events = append(e.events, event{text, cells})
}

// transition is a commit, with the state on both sides of it.
type transition struct {
	commit        *state.Commit
	before, after view
}

func (t *transition) advance(commit *state.Commit) {
	if t.commit != nil {
		t.before.apply(t.commit)
	}
	t.commit = commit
	t.after.apply(commit)
}

func (t *transition) events(of topic) ([]event, error) {
	var e encoder
	switch of {
	case desiredV0:
		t.desiredEvents(&e, diego.V0)
	case desiredV3:
		t.desiredEvents(&e, diego.V3)
	case instances:
		t.indexEvents(&e, e.instanceEvents)
	case groups:
		t.indexEvents(&e, e.groupEvents)
	case tasksV0:
		t.taskEvents(&e, diego.V0)
	default:
		t.taskEvents(&e, diego.V3)
	}
	return e.events, e.err
}

// desiredChange reports whether a change is to the record that a desired LRP is shown from.
func desiredChange(change state.Change) bool {
	before, after := state.Records[*model.App](change)
	return change.Kind == records.KindDesired || native(before) || native(after)
}

// sameLRP tells an update from a removal and a new desire. A native app's epoch moves with every update.
func sameLRP(before, after *diego.DesiredLRP) bool {
	return before.Domain == after.Domain &&
		(after.Domain == translate.NativeDomain ||
			before.ModificationTag.GetEpoch() == after.ModificationTag.GetEpoch())
}

func (t *transition) desiredEvents(e *encoder, version diego.Version) {
	seen := map[string]bool{}
	for _, change := range t.commit.Changes {
		if !desiredChange(change) || seen[change.Name] {
			continue
		}
		seen[change.Name] = true
		before, after := t.before.desired(change.Name), t.after.desired(change.Name)
		if before != nil && after != nil && sameLRP(before, after) {
			if !proto.Equal(before, after) {
				e.emit("desired_lrp_changed", &diego.DesiredLRPChangedEvent{
					Before: before.Downgrade(version),
					After:  after.Downgrade(version),
				})
			}
			continue
		}
		if before != nil {
			e.emit("desired_lrp_removed", &diego.DesiredLRPRemovedEvent{DesiredLrp: before.Downgrade(version)})
		}
		if after != nil {
			e.emit("desired_lrp_created", &diego.DesiredLRPCreatedEvent{DesiredLrp: after.Downgrade(version)})
		}
	}
}

func (t *transition) taskEvents(e *encoder, version diego.Version) {
	show := func(stored *model.Task) *diego.Task {
		if !stored.Guest() {
			return nil
		}
		task, err := showTask(stored)
		if err != nil {
			e.err = cmp.Or(e.err, err)
			return nil
		}
		return task.Downgrade(version)
	}
	for _, change := range t.commit.Changes {
		storedBefore, storedAfter := state.Records[*model.Task](change)
		before, after := show(storedBefore), show(storedAfter)
		if before != nil && (after == nil || before.CreatedAt != after.CreatedAt) {
			e.emit("task_removed", &diego.TaskRemovedEvent{Task: before})
			before = nil
		}
		if after == nil {
			continue
		}
		if before == nil {
			before = &diego.Task{
				TaskDefinition: after.TaskDefinition, TaskGuid: after.TaskGuid, Domain: after.Domain,
				State: diego.Task_Pending, CreatedAt: after.CreatedAt, UpdatedAt: after.CreatedAt,
			}
			e.emit("task_created", &diego.TaskCreatedEvent{Task: before})
		}
		if !proto.Equal(before, after) {
			e.emit("task_changed", &diego.TaskChangedEvent{Before: before, After: after})
		}
	}
}

// indexEvents gives, for each index that the commit touched, its crashes and then what differs in it.
func (t *transition) indexEvents(e *encoder, differences func(before, after actuals)) {
	before, after := ownSlots{view: &t.before}, ownSlots{view: &t.after}
	for _, key := range t.touched() {
		for _, crash := range t.crashes(&after, key) {
			e.emit("actual_lrp_crashed", crash, crash.ActualLrpInstanceKey.GetCellId())
		}
		differences(before.announced(key), after.announced(key))
	}
}

// announced is what subscribers should know of an index: its listing, less a record that is retired.
func (o *ownSlots) announced(key slotKey) actuals {
	slot := o.externalSlot(key.guid, key.index)
	theirs := externalActuals(slot)
	ours := o.actuals(o.slot(key.guid, key.index))
	if slot.GetRetired() {
		theirs.ordinary = nil
	}
	return actuals{
		cmp.Or(ours.ordinary, theirs.ordinary), cmp.Or(ours.evacuating, theirs.evacuating),
		cmp.Or(ours.suspect, theirs.suspect),
	}
}

// touched lists the indices whose listing the commit may have changed. Those on belay's cells also show
// their desired LRP's domain and ports, and their cell's zone.
func (t *transition) touched() []slotKey {
	var keys []slotKey
	for _, change := range t.commit.Changes {
		switch r := cmp.Or(change.After, change.Before).(type) {
		case *diego.Slot:
			keys = append(keys, slotKey{r.ProcessGuid, r.Index})
		case *model.Slot:
			keys = append(keys, slotKey{r.App, r.Index})
		case *model.Cell:
			if before, _ := state.Records[*model.Cell](change); before.GetZone() != t.after.cell(r.Name).GetZone() {
				keys = t.before.appendSlots(keys, t.before.snapshot.SlotsOn(r.Name))
			}
		case *model.App, *diego.DesiredLRP:
			if change.Before != nil && desiredChange(change) && t.domainOrPortsChanged(change.Name) {
				keys = t.before.appendSlots(keys, t.before.snapshot.Slots(change.Name))
			}
		}
	}
	slices.SortFunc(keys, func(a, b slotKey) int {
		return cmp.Or(cmp.Compare(a.guid, b.guid), cmp.Compare(a.index, b.index))
	})
	return slices.Compact(keys)
}

func (t *transition) domainOrPortsChanged(guid string) bool {
	before, after := ownSlots{view: &t.before}, ownSlots{view: &t.after}
	before.selectApp(guid)
	after.selectApp(guid)
	return before.domain != after.domain || !slices.Equal(before.ports, after.ports)
}

func (t *transition) crashes(own *ownSlots, key slotKey) []*diego.ActualLRPCrashedEvent {
	var crashes []*diego.ActualLRPCrashedEvent
	theirs := t.after.externalSlot(key.guid, key.index).GetLastCrash()
	if theirs != nil && !proto.Equal(theirs, t.before.externalSlot(key.guid, key.index).GetLastCrash()) {
		crashes = append(crashes, theirs)
	}
	// As in Diego, the end of an evacuating or suspect instance is no crash.
	before, after := t.before.slot(key.guid, key.index), t.after.slot(key.guid, key.index)
	ours := after.GetLastCrash()
	if ours != nil && ours.Instance == before.GetCurrent().GetId() && own.selectApp(key.guid) {
		crashes = append(crashes, &diego.ActualLRPCrashedEvent{
			ActualLrpKey:         &diego.ActualLRPKey{ProcessGuid: key.guid, Index: key.index, Domain: own.domain},
			ActualLrpInstanceKey: &diego.ActualLRPInstanceKey{InstanceGuid: ours.Instance, CellId: ours.Cell},
			CrashCount:           max(after.Crashes, 1), CrashReason: ours.Reason, Since: nanoseconds(ours.Time),
		})
	}
	return crashes
}
