package records

import (
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/server/state"
	"github.com/belay-run/belay/internal/server/state/sorted"
)

// index is what is derived from the slots and the tasks, so that no lookup needs a scan.
type index struct {
	slotsByCell *btree.Map[string, *diego.Slot]
	slotsByDue  *btree.Map[string, *diego.Slot]
	extras      *btree.Map[string, *diego.Slot]
	tasksByCell *btree.Map[string, *model.Task]
	// cells counts the entries that each cell has in slotsByCell and tasksByCell.
	cells sorted.Map[int]
	// listed has each slot as a listing sends it. Encoding it later would mostly wait for its scattered parts.
	listed *btree.Map[string, []byte]
}

var indexOf = state.RegisterExtension(newIndex)

func newIndex() *index {
	// A commit's writes are scattered over the cells, and each copies the nodes on its way, so these are small.
	const degree = 8
	return &index{
		slotsByCell: btree.NewMap[string, *diego.Slot](degree),
		slotsByDue:  new(btree.Map[string, *diego.Slot]),
		extras:      new(btree.Map[string, *diego.Slot]),
		tasksByCell: new(btree.Map[string, *model.Task]),
		cells:       sorted.NewMap[int](),
		listed:      btree.NewMap[string, []byte](degree),
	}
}

func (x *index) Fork() state.Extension {
	return &index{
		x.slotsByCell.Copy(), x.slotsByDue.Copy(), x.extras.Copy(), x.tasksByCell.Copy(), x.cells.Copy(),
		x.listed.Copy(),
	}
}

func (x *index) Follow(key state.Key, before, after proto.Message) {
	if key.Kind == KindSlot {
		was, is := state.Records[*diego.Slot](state.Change{Before: before, After: after})
		x.move(key.Name, was, is)
	}
	x.enter(key.Name, before, -1)
	x.enter(key.Name, after, +1)
}

// prefixFor starts the keys under a name that may have any byte in it, and no others.
func prefixFor(name string) string { return strconv.Itoa(len(name)) + ":" + name }

// move follows the write of a slot, of which either side may be nil. Most keep their entries, so it replaces those in
// place.
func (x *index) move(name string, before, after *diego.Slot) {
	if after != nil {
		x.listed.Set(name, after.Listed())
	} else {
		x.listed.Delete(name)
	}
	cells := cellsOf(after)
	for _, cell := range cellsOf(before) {
		if cell == "" || slices.Contains(cells[:], cell) {
			continue
		}
		if _, had := x.slotsByCell.Delete(prefixFor(cell) + name); had {
			sorted.Count(x.cells, cell, -1)
		}
	}
	for _, cell := range cells {
		if cell == "" {
			continue
		}
		if _, had := x.slotsByCell.Set(prefixFor(cell)+name, after); !had {
			sorted.Count(x.cells, cell, +1)
		}
	}
}

func cellsOf(slot *diego.Slot) (cells [3]string) {
	for i, held := range [...]*diego.ActualLRP{slot.GetOrdinary(), slot.GetEvacuating(), slot.GetSuspect()} {
		cells[i] = held.GetActualLrpInstanceKey().GetCellId()
	}
	return cells
}

func (x *index) enter(name string, record proto.Message, sign int) {
	switch r := record.(type) {
	case *diego.Slot:
		if r.Due != 0 {
			sorted.Update(x.slotsByDue, sorted.Number(uint64(r.Due))+name, r, sign)
		}
		if r.ExtraIn != "" {
			sorted.Update(x.extras, prefixFor(r.ExtraIn)+name, r, sign)
		}
	case *model.Task:
		if r.State == model.TaskState_TASK_STATE_RUNNING && r.Run == "" {
			sorted.Update(x.tasksByCell, prefixFor(r.Cell)+name, r, sign)
			sorted.Count(x.cells, r.Cell, sign)
		}
	}
}

// Listing is [diego.Slot.Listed] for each of [Slots]. The caller must not change them.
func Listing(s *state.Snapshot) iter.Seq[[]byte] { return sorted.Under(indexOf(s).listed, "") }

// SlotsOn lists the slots that have a record on a cell.
func SlotsOn(s *state.Snapshot, cell string) iter.Seq[*diego.Slot] {
	return sorted.Under(indexOf(s).slotsByCell, prefixFor(cell))
}

// SlotsDue lists the slots whose time has come, the earliest first.
func SlotsDue(s *state.Snapshot, now time.Time) iter.Seq[*diego.Slot] {
	return func(yield func(*diego.Slot) bool) {
		indexOf(s).slotsByDue.Scan(func(_ string, slot *diego.Slot) bool {
			return slot.Due <= now.UnixNano() && yield(slot)
		})
	}
}

// Extras lists the slots that wait for a domain to turn fresh.
func Extras(s *state.Snapshot, domain string) iter.Seq[*diego.Slot] {
	return sorted.Under(indexOf(s).extras, prefixFor(domain))
}

// TasksOn lists the tasks that are running on an external cell.
func TasksOn(s *state.Snapshot, cell string) iter.Seq[*model.Task] {
	return sorted.Under(indexOf(s).tasksByCell, prefixFor(cell))
}

// Cells lists the cells for which SlotsOn or TasksOn has anything.
func Cells(s *state.Snapshot) (cells []string) {
	for cell := range indexOf(s).cells.Under("") {
		cells = append(cells, cell)
	}
	return cells
}
