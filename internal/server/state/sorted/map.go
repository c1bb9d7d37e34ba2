// Package sorted has the sorted maps that a snapshot's records and indices are kept in. A copy of one shares its nodes
// until either is written, so a commit costs only what it changes.
package sorted

import (
	"encoding/binary"
	"iter"
	"strings"

	"github.com/tidwall/btree"
)

// Map is for what has an entry for each instance. At that size a search spends its time on fetching names from memory,
// so the first bytes of each name are kept in the nodes. Smaller maps are a plain [btree.Map].
type Map[V any] struct{ tree *btree.BTreeG[entry[V]] }

type entry[V any] struct {
	start [2]uint64
	name  string
	value V
}

func entryOf[V any](name string, value V) entry[V] {
	var start [16]byte
	copy(start[:], name)
	return entry[V]{[2]uint64{binary.BigEndian.Uint64(start[:]), binary.BigEndian.Uint64(start[8:])}, name, value}
}

// NewMap returns an empty map.
func NewMap[V any]() Map[V] {
	less := func(a, b entry[V]) bool {
		switch {
		case a.start[0] != b.start[0]:
			return a.start[0] < b.start[0]
		case a.start[1] != b.start[1]:
			return a.start[1] < b.start[1]
		default:
			return a.name < b.name
		}
	}
	return Map[V]{btree.NewBTreeGOptions(less, btree.Options{Degree: 16, NoLocks: true})}
}

// Copy returns a map that can be written without changing this one.
func (m Map[V]) Copy() Map[V] { return Map[V]{m.tree.Copy()} }

// Len counts the entries.
func (m Map[V]) Len() int { return m.tree.Len() }

// Get finds the value of a name.
func (m Map[V]) Get(name string) (value V, found bool) {
	e, found := m.tree.Get(entryOf(name, value))
	return e.value, found
}

// Set stores a value, and returns the one that it replaces.
func (m Map[V]) Set(name string, value V) V {
	e, _ := m.tree.Set(entryOf(name, value))
	return e.value
}

// Delete removes a name, and returns the value that it had.
func (m Map[V]) Delete(name string) (value V) {
	e, _ := m.tree.Delete(entryOf(name, value))
	return e.value
}

// Under yields the names that have a prefix, in order, with their values.
func (m Map[V]) Under(prefix string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		var none V
		m.tree.Ascend(entryOf(prefix, none), func(e entry[V]) bool {
			return strings.HasPrefix(e.name, prefix) && yield(e.name, e.value)
		})
	}
}
