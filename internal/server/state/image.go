package state

import (
	"iter"
	"slices"
)

// Image is all that a store holds at one commit, as it is stored.
type Image struct {
	// KeyID names the key that the values are sealed with.
	KeyID string
	Head  Head
	Rows  []Row
	// Events are those that are kept, in order. The last has the number Head.EventSeq.
	Events [][]byte
	// Chunks yields those of the blobs that the rows name, or is nil if they name none. It reads them one at a
	// time, and ends at its first error. A store leaves it nil, since it does not know what its rows mean.
	Chunks iter.Seq2[Chunk, error]
}

// EventsAfter is the number of the last event that is no longer kept.
func (i Image) EventsAfter() uint64 { return i.Head.EventSeq - uint64(len(i.Events)) }

// RowsOf lists the rows of some kinds, in the image's order.
func (i Image) RowsOf(kinds ...Kind) (rows []Row) {
	for _, row := range i.Rows {
		if slices.Contains(kinds, row.Kind) {
			rows = append(rows, row)
		}
	}
	return rows
}
