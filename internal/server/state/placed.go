package state

import (
	"iter"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// placedIndex says what each cell has of slots' instances. Most writes of a slot move none, and leave it alone.
type placedIndex struct {
	// slots and ports count the instances that have each, under the cell's name.
	slots, ports table[int]
}

func newPlacedIndex() placedIndex {
	return placedIndex{newTable[int](), newTable[int]()}
}

func (x placedIndex) fork() placedIndex { return placedIndex{x.slots.Copy(), x.ports.Copy()} }

// move follows the write of a slot. Either side may be nil.
func (x placedIndex) move(name string, before, after *model.Slot) {
	enter := func(slot, other *model.Slot, sign int) {
		for _, instance := range slot.Instances() {
			same, _ := other.Find(instance.Id)
			if instance.Cell == "" || same.GetCell() == instance.Cell && slices.Equal(same.Ports, instance.Ports) {
				continue
			}
			count(x.slots, instance.Cell+"\x00"+name, sign)
			for _, port := range instance.Ports {
				count(x.ports, portKey(instance.Cell, port), sign)
			}
		}
	}
	enter(before, after, -1)
	enter(after, before, +1)
}

func portKey(cell string, port int32) string {
	return cell + string([]byte{0, byte(port >> 8), byte(port)})
}

// count takes one search where the count is at most one, as it nearly always is.
func count(tree table[int], key string, sign int) {
	if sign > 0 {
		if n := tree.Set(key, 1); n > 0 {
			tree.Set(key, n+1)
		}
	} else if n := tree.Delete(key); n > 1 {
		tree.Set(key, n-1)
	}
}

// SlotsOn lists the slots that have an instance on a cell.
func (s *Snapshot) SlotsOn(cell string) iter.Seq[*model.Slot] {
	return func(yield func(*model.Slot) bool) {
		prefix := cell + "\x00"
		for key := range s.index.placed.slots.Under(prefix) {
			if !yield(get[*model.Slot](s, KindSlot, key[len(prefix):])) {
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
