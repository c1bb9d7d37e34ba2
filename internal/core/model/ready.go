package model

import "iter"

// KnownReady is the rule by which belay says that an instance is ready: its cell reported that, and has not gone
// silent.
//
// Routing goes by the report alone, since it may be only the agent that is silent. The cell is nil for one of Diego's
// external cells, whose silence shows only in the role.
func KnownReady(reported bool, role Role, cell *Cell) bool {
	return reported && role != Role_ROLE_SUSPECT && !cell.GetLost()
}

// KnownReady reports whether the slot has an instance that takes requests and is known to be ready.
func (s *Slot) KnownReady(cell func(name string) *Cell) bool {
	for role, instance := range s.Instances() {
		if role != Role_ROLE_RETIRING && KnownReady(instance.Ready, role, cell(instance.Cell)) {
			return true
		}
	}
	return false
}

// MayServe reports whether an instance is ready, or would be but for checks that timed out.
func (i *Instance) MayServe() bool { return i.GetReady() || i.GetTimedOut() }

// Routable yields the instances that routers may be given: those that may serve and are not retiring.
func (s *Slot) Routable() iter.Seq[*Instance] {
	return func(yield func(*Instance) bool) {
		for role, instance := range s.Instances() {
			if role != Role_ROLE_RETIRING && instance.MayServe() && !yield(instance) {
				return
			}
		}
	}
}

// TakesAppRoutes reports whether a routable instance is on its app's routes. If not, it has only a member's own.
func (i *Instance) TakesAppRoutes() bool { return i.Ready || i.LastResort }
