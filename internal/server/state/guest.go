package state

import (
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
)

// guestIndex is the part of the index that serves the guest.
type guestIndex struct {
	slotsByCell *btree.Map[string, *diego.Slot]
	slotsByDue  *btree.Map[string, *diego.Slot]
	extras      *btree.Map[string, *diego.Slot]
	tasksByCell *btree.Map[string, *model.Task]
	// cells counts the entries that each cell has in slotsByCell and tasksByCell.
	cells table[int]
	// listed has each slot as a listing sends it. Encoding it later would mostly wait for its scattered parts.
	listed *btree.Map[string, []byte]
}

func newGuestIndex() guestIndex {
	// A commit's writes are scattered over the cells, and each copies the nodes on its way, so these are small.
	const degree = 8
	return guestIndex{
		slotsByCell: btree.NewMap[string, *diego.Slot](degree),
		slotsByDue:  new(btree.Map[string, *diego.Slot]),
		extras:      new(btree.Map[string, *diego.Slot]),
		tasksByCell: new(btree.Map[string, *model.Task]),
		cells:       newTable[int](),
		listed:      btree.NewMap[string, []byte](degree),
	}
}

func (x guestIndex) fork() guestIndex {
	return guestIndex{
		x.slotsByCell.Copy(), x.slotsByDue.Copy(), x.extras.Copy(), x.tasksByCell.Copy(), x.cells.Copy(),
		x.listed.Copy(),
	}
}

// prefixFor starts the keys under a name that may have any byte in it, and no others.
func prefixFor(name string) string { return strconv.Itoa(len(name)) + ":" + name }

// move follows the write of a slot, of which either side may be nil. Most keep their entries, so it replaces those in
// place.
func (x guestIndex) move(name string, before, after *diego.Slot) {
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
			count(x.cells, cell, -1)
		}
	}
	for _, cell := range cells {
		if cell == "" {
			continue
		}
		if _, had := x.slotsByCell.Set(prefixFor(cell)+name, after); !had {
			count(x.cells, cell, +1)
		}
	}
}

func cellsOf(slot *diego.Slot) (cells [3]string) {
	for i, held := range [...]*diego.ActualLRP{slot.GetOrdinary(), slot.GetEvacuating(), slot.GetSuspect()} {
		cells[i] = held.GetActualLrpInstanceKey().GetCellId()
	}
	return cells
}

func (x guestIndex) enter(name string, record proto.Message, sign int) {
	switch r := record.(type) {
	case *diego.Slot:
		if r.Due != 0 {
			enter(x.slotsByDue, sortable(uint64(r.Due))+name, r, sign)
		}
		if r.ExtraIn != "" {
			enter(x.extras, prefixFor(r.ExtraIn)+name, r, sign)
		}
	case *model.Task:
		if r.State == model.TaskState_TASK_STATE_RUNNING && r.Run == "" {
			enter(x.tasksByCell, prefixFor(r.Cell)+name, r, sign)
			count(x.cells, r.Cell, sign)
		}
	}
}

// GuestApp finds the guest's own record of an app.
func (s *Snapshot) GuestApp(name string) *diego.DesiredLRP {
	return get[*diego.DesiredLRP](s, KindGuestApp, name)
}

// GuestApps lists the guest's own records of its apps.
func (s *Snapshot) GuestApps() iter.Seq[*diego.DesiredLRP] {
	return list[*diego.DesiredLRP](s, KindGuestApp, "")
}

// GuestSlot finds one of the guest's slots.
func (s *Snapshot) GuestSlot(app string, index int32) *diego.Slot {
	return get[*diego.Slot](s, KindGuestSlot, numbered(app, index))
}

// GuestSlots lists all of the guest's slots.
func (s *Snapshot) GuestSlots() iter.Seq[*diego.Slot] { return list[*diego.Slot](s, KindGuestSlot, "") }

// GuestListing is [diego.Slot.Listed] for each of GuestSlots. The caller must not change them.
func (s *Snapshot) GuestListing() iter.Seq[[]byte] { return under(s.index.guest.listed, "") }

// GuestSlotsOf lists the guest's slots of one app.
func (s *Snapshot) GuestSlotsOf(app string) iter.Seq[*diego.Slot] {
	return func(yield func(*diego.Slot) bool) {
		for slot := range list[*diego.Slot](s, KindGuestSlot, app+"/") {
			// Another app's name may go on after a slash.
			if slot.ProcessGuid == app && !yield(slot) {
				return
			}
		}
	}
}

// GuestSlotsOn lists the guest's slots that have a record on a cell.
func (s *Snapshot) GuestSlotsOn(cell string) iter.Seq[*diego.Slot] {
	return under(s.index.guest.slotsByCell, prefixFor(cell))
}

// GuestSlotsDue lists the guest's slots whose time has come, the earliest first.
func (s *Snapshot) GuestSlotsDue(now time.Time) iter.Seq[*diego.Slot] {
	return func(yield func(*diego.Slot) bool) {
		s.index.guest.slotsByDue.Scan(func(_ string, slot *diego.Slot) bool {
			return slot.Due <= now.UnixNano() && yield(slot)
		})
	}
}

// GuestExtras lists the guest's slots that wait for a domain to turn fresh.
func (s *Snapshot) GuestExtras(domain string) iter.Seq[*diego.Slot] {
	return under(s.index.guest.extras, prefixFor(domain))
}

// GuestTasksOn lists the tasks that are running on a cell that is not ours.
func (s *Snapshot) GuestTasksOn(cell string) iter.Seq[*model.Task] {
	return under(s.index.guest.tasksByCell, prefixFor(cell))
}

// GuestCells lists the cells for which GuestSlotsOn or GuestTasksOn has anything.
func (s *Snapshot) GuestCells() (cells []string) {
	for cell := range s.index.guest.cells.Under("") {
		cells = append(cells, cell)
	}
	return cells
}

// GuestDomain finds one of the guest's domains.
func (s *Snapshot) GuestDomain(name string) *diego.Domain {
	return get[*diego.Domain](s, KindGuestDomain, name)
}

// GuestDomains lists the guest's domains.
func (s *Snapshot) GuestDomains() iter.Seq[*diego.Domain] {
	return list[*diego.Domain](s, KindGuestDomain, "")
}
