package process

import "slices"

// Root is what it takes to find a tree again.
type Root struct {
	// Leader is zero if the tree may have been started, but its leader was never noted.
	Leader Identity `json:"leader,omitzero"`
	Tag    Tag      `json:"tag,omitzero,string"`
}

func (r Root) tagged(proc procInfo) bool { return r.Tag != 0 && proc.tag == r.Tag }

// treeProcesses picks a tree's processes from a table. reaper is the PID of the subreaper that is asking, and
// others are the rest of its trees.
func treeProcesses(table []procInfo, tree Root, reaper int, others []Root) []procInfo {
	leads := slices.ContainsFunc(table, func(proc procInfo) bool { return proc.Identity == tree.Leader })
	// An orphan that has lost its tag and its session is still the reaper's child. It is this tree's
	// once no other tree is left that could have started it.
	mayBelongToAnother := func(proc procInfo) bool {
		return slices.ContainsFunc(others, func(other Root) bool {
			return other.tagged(proc) || proc.session == other.Leader.PID ||
				proc.session != tree.Leader.PID && other.Leader.Start <= proc.Start
		})
	}

	var found []procInfo
	rest := map[int][]procInfo{}
	for _, proc := range table {
		switch {
		case proc.PID == reaper: // It has the tag while it starts a leader.
		case tree.tagged(proc),
			leads && proc.session == tree.Leader.PID, // Without its leader, the number may be another process's.
			proc.parent == reaper && !mayBelongToAnother(proc):
			found = append(found, proc)
		default:
			rest[proc.parent] = append(rest[proc.parent], proc)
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
