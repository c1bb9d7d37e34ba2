package bbs

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/external"
)

// step is what became of one actual LRP. Before is nil for a new record, and after for one that has gone.
type step struct{ before, after *diego.ActualLRP }

// rank orders an index's steps so that it never seems to stop running if it does not. Records that do not
// run are removed first, since those that no cell holds share a key with their successors.
func (s step) rank() int {
	switch {
	case s.after == nil && s.before.State != external.Running:
		return 0
	case s.after.GetState() == external.Running:
		return 1
	case s.before == nil:
		return 2
	default:
		return 3
	}
}

// order drops the steps that change nothing, and sorts the rest. A record that is already claimed when it
// is first seen gets the unclaimed step that Diego's clients expect.
func order(steps []step) []step {
	steps = slices.DeleteFunc(steps, func(s step) bool { return s.before == s.after || proto.Equal(s.before, s.after) })
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.rank(), b.rank()) })
	for i, s := range slices.Backward(steps) {
		if s.before == nil && s.after.State == external.Claimed && s.after.Presence == diego.ActualLRP_ORDINARY {
			unclaimed := beforeClaim(s.after)
			steps = slices.Replace(steps, i, i+1, step{nil, unclaimed}, step{unclaimed, s.after})
		}
	}
	return steps
}

func beforeClaim(a *diego.ActualLRP) *diego.ActualLRP {
	a = proto.CloneOf(a)
	a.State = external.Unclaimed
	a.ActualLrpInstanceKey = &diego.ActualLRPInstanceKey{}
	a.ModificationTag.Index--
	return a
}

func sameEpoch(a, b *diego.ActualLRP) bool {
	return a.ModificationTag.GetEpoch() == b.ModificationTag.GetEpoch()
}

func sameInstance(a, b *diego.ActualLRP) bool { return external.Holds(a, b.ActualLrpInstanceKey) }

// successorRules say when a record is a later version of another, the surest rule first. A changed event has room for
// only one instance key, so an instance that is replaced by another is announced as removed.
var successorRules = []func(before, after *diego.ActualLRP) bool{
	func(before, after *diego.ActualLRP) bool {
		return before.Presence == after.Presence && sameInstance(before, after)
	},
	func(before, after *diego.ActualLRP) bool {
		return sameInstance(before, after) && (sameEpoch(before, after) || after.Presence == diego.ActualLRP_EVACUATING)
	},
	func(before, after *diego.ActualLRP) bool {
		if before.Presence != diego.ActualLRP_ORDINARY || after.Presence != diego.ActualLRP_ORDINARY {
			return false
		}
		switch {
		case before.State == after.State && (after.State == external.Unclaimed || after.State == external.Crashed):
			return sameEpoch(before, after)
		case before.State == external.Unclaimed, after.State == external.Crashed:
			return true
		default: // A start has taken over another cell's claim.
			return before.State == external.Claimed && after.State == external.Running && sameEpoch(before, after)
		}
	},
}

func instanceSteps(before, after actuals) []step {
	var steps []step
	removed, added := before.all(), after.all()
	for _, continues := range successorRules {
		for i := range removed {
			for j := range added {
				if removed[i] != nil && added[j] != nil && sameDomain(removed[i], added[j]) &&
					continues(removed[i], added[j]) {
					steps = append(steps, step{removed[i], added[j]})
					removed[i], added[j] = nil, nil
				}
			}
		}
	}
	for i := range removed {
		steps = append(steps, step{removed[i], nil}, step{nil, added[i]})
	}
	return order(steps)
}

func sameDomain(a, b *diego.ActualLRP) bool {
	return a.ActualLrpKey.GetDomain() == b.ActualLrpKey.GetDomain()
}

func cellID(a *diego.ActualLRP) string { return a.GetActualLrpInstanceKey().GetCellId() }

func (e *encoder) instanceEvents(before, after actuals) {
	for _, s := range instanceSteps(before, after) {
		switch {
		case s.before == nil:
			e.emit("actual_lrp_instance_created",
				&diego.ActualLRPInstanceCreatedEvent{ActualLrp: s.after}, cellID(s.after))
		case s.after == nil:
			e.emit("actual_lrp_instance_removed",
				&diego.ActualLRPInstanceRemovedEvent{ActualLrp: s.before}, cellID(s.before))
		default:
			named := s.after
			if cellID(named) == "" {
				named = s.before
			}
			e.emit("actual_lrp_instance_changed", &diego.ActualLRPInstanceChangedEvent{
				ActualLrpKey: s.after.ActualLrpKey, ActualLrpInstanceKey: named.ActualLrpInstanceKey,
				Before: infoOf(s.before), After: infoOf(s.after),
			}, cellID(named))
		}
	}
}

func infoOf(a *diego.ActualLRP) *diego.ActualLRPInfo {
	return &diego.ActualLRPInfo{
		ActualLrpNetInfo: a.ActualLrpNetInfo, CrashCount: a.CrashCount, CrashReason: a.CrashReason, State: a.State,
		PlacementError: a.PlacementError, Since: a.Since, ModificationTag: a.ModificationTag, Presence: a.Presence,
		Routable: a.Routable, AvailabilityZone: a.AvailabilityZone,
	}
}

// groupSteps follows the two places in a group. Each side of a group's event has its own instance key, so
// only one instance's giving way to another is told as two steps.
func groupSteps(before, after *diego.ActualLRPGroup) []step {
	var steps []step
	for _, s := range []step{{before.Instance, after.Instance}, {before.Evacuating, after.Evacuating}} {
		if cellID(s.before) != "" && cellID(s.after) != "" && !sameInstance(s.before, s.after) {
			steps = append(steps, step{nil, s.after}, step{s.before, nil})
		} else {
			steps = append(steps, s)
		}
	}
	return order(steps)
}

func (e *encoder) groupEvents(before, after actuals) {
	groupOf := func(a *diego.ActualLRP) *diego.ActualLRPGroup {
		if a.Presence == diego.ActualLRP_EVACUATING {
			return &diego.ActualLRPGroup{Evacuating: a}
		}
		return &diego.ActualLRPGroup{Instance: a}
	}
	for _, s := range groupSteps(before.group(), after.group()) {
		switch {
		case s.before == nil:
			e.emit("actual_lrp_created", &diego.ActualLRPCreatedEvent{ActualLrpGroup: groupOf(s.after)},
				cellID(s.after))
		case s.after == nil:
			e.emit("actual_lrp_removed", &diego.ActualLRPRemovedEvent{ActualLrpGroup: groupOf(s.before)},
				cellID(s.before))
		default:
			e.emit("actual_lrp_changed", &diego.ActualLRPChangedEvent{
				Before: groupOf(s.before),
				After:  groupOf(s.after),
			},
				cellID(s.before), cellID(s.after))
		}
	}
}
