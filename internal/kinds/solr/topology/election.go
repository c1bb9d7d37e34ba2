package topology

import (
	"cmp"
	"slices"
	"strings"
)

// Election is the overseer's, as ZooKeeper has it. An ID is SESSION-NODE-n_SEQUENCE.
type Election struct {
	// Winner is the ID in the overseer's record, or empty if there is none.
	Winner     string
	Candidates []string
}

func belongsTo(id, node string) bool { return strings.Contains(id, "-"+node+"-n_") }

// Blocks reports whether a node has left the election and kept its record as the winner, so that no other can win.
func (e Election) Blocks(node string) bool {
	return belongsTo(e.Winner, node) && !slices.Contains(e.Candidates, e.Winner)
}

// Awaits reports whether there is no winner although a node is first in line, or is not in line at all.
func (e Election) Awaits(node string) bool {
	sequence := func(id string) string { return id[strings.LastIndex(id, "-")+1:] }
	line := slices.SortedFunc(slices.Values(e.Candidates), func(a, b string) int {
		return cmp.Compare(sequence(a), sequence(b))
	})
	return e.Winner == "" && slices.IndexFunc(line, func(id string) bool { return belongsTo(id, node) }) <= 0
}
