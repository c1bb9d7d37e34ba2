package process

import "slices"

// Root is what it takes to find a tree again.
type Root struct {
	// Leader is zero if the tree may have been started, but its leader was never noted.
	Leader Identity `json:"leader,omitzero"`
	Tag    Tag      `json:"tag,omitzero,string"`
}

func (r Root) tagged(e procInfo) bool { return r.Tag != 0 && e.tag == r.Tag }

// treeProcesses picks a tree's processes from a table. reaper is the PID of the subreaper that is asking, and
// others are the rest of its trees.
func treeProcesses(table []procInfo, tree Root, reaper int, others []Root) []procInfo {
	leads := slices.ContainsFunc(table, func(e procInfo) bool { return e.Identity == tree.Leader })
	// An orphan that has lost its tag and its session is still the reaper's child. It is this tree's
	// once no other tree is left that could have started it.
	mayBelongToAnother := func(e procInfo) bool {
		return slices.ContainsFunc(others, func(other Root) bool {
			return other.tagged(e) || e.session == other.Leader.PID ||
				e.session != tree.Leader.PID && other.Leader.Start <= e.Start
		})
	}

	var found []procInfo
	rest := map[int][]procInfo{}
	for _, e := range table {
		switch {
		case e.PID == reaper: // It has the tag while it starts a leader.
		case tree.tagged(e),
			leads && e.session == tree.Leader.PID, // Without its leader, the number may be another process's.
			e.parent == reaper && !mayBelongToAnother(e):
			found = append(found, e)
		default:
			rest[e.parent] = append(rest[e.parent], e)
		}
	}
	for i := 0; i < len(found); i++ {
		for _, child := range rest[found[i].PID] {
			if child.Start >= found[i].Start {
				found = append(found, child)
			}
		}
	}
	return found
}
