package model

import "iter"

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
