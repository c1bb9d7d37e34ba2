package state

import (
	"encoding/binary"
	"iter"
	"strings"

	"github.com/tidwall/btree"
)

// table is a sorted map whose copies share their nodes until they are written. It is for what has an entry for
// each instance: at that size the time of a search goes on fetching names from memory, so it keeps their starts in its
// nodes.
type table[V any] struct{ tree *btree.BTreeG[entry[V]] }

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

func newTable[V any]() table[V] {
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
	return table[V]{btree.NewBTreeGOptions(less, btree.Options{Degree: 16, NoLocks: true})}
}

func (t table[V]) Copy() table[V] { return table[V]{t.tree.Copy()} }

func (t table[V]) Len() int { return t.tree.Len() }

func (t table[V]) Get(name string) (value V, found bool) {
	e, found := t.tree.Get(entryOf(name, value))
	return e.value, found
}

// Set returns the value that it replaces, as Delete does.
func (t table[V]) Set(name string, value V) V {
	e, _ := t.tree.Set(entryOf(name, value))
	return e.value
}

func (t table[V]) Delete(name string) (value V) {
	e, _ := t.tree.Delete(entryOf(name, value))
	return e.value
}

// Under yields the names that have a prefix, in order, with their values.
func (t table[V]) Under(prefix string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		var none V
		t.tree.Ascend(entryOf(prefix, none), func(e entry[V]) bool {
			return strings.HasPrefix(e.name, prefix) && yield(e.name, e.value)
		})
	}
}
