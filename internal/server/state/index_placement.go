package state

import (
	"iter"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state/sorted"
)

// placedIndex has the slots and the ports of each cell's instances. Most writes of a slot move no instance, and so
// leave it alone.
type placedIndex struct {
	// slots and ports count instances. Their keys start with the cell's name.
	slots, ports sorted.Map[int]
}

func newPlacedIndex() placedIndex {
	return placedIndex{sorted.NewMap[int](), sorted.NewMap[int]()}
}

func (x placedIndex) fork() placedIndex { return placedIndex{x.slots.Copy(), x.ports.Copy()} }

// move follows the write of a slot. Either side may be nil.
func (x placedIndex) move(name string, before, after *model.Slot) {
	update := func(slot, other *model.Slot, sign int) {
		for _, instance := range slot.Instances() {
			same, _ := other.Find(instance.Id)
			if instance.Cell == "" || same.GetCell() == instance.Cell && slices.Equal(same.Ports, instance.Ports) {
				continue
			}
			sorted.Count(x.slots, instance.Cell+"\x00"+name, sign)
			for _, port := range instance.Ports {
				sorted.Count(x.ports, portKey(instance.Cell, port), sign)
			}
		}
	}
	update(before, after, -1)
	update(after, before, +1)
}

func portKey(cell string, port int32) string {
	return cell + string([]byte{0, byte(port >> 8), byte(port)})
}

// SlotsOn lists the slots that have an instance on a cell.
func (s *Snapshot) SlotsOn(cell string) iter.Seq[*model.Slot] {
	return func(yield func(*model.Slot) bool) {
		prefix := cell + "\x00"
		for key := range s.index.placed.slots.Under(prefix) {
			if !yield(slots.Get(s, key[len(prefix):])) {
				return
			}
		}
	}
}

// InstanceHasPort reports whether a slot's instance has a port of a cell.
func (s *Snapshot) InstanceHasPort(cell string, port int32) bool {
	_, has := s.index.placed.ports.Get(portKey(cell, port))
	return has
}
