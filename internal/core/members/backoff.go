package members

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

// standInRetryDelay is the wait after a stand-in has failed. A stand-in is a process that only waits, so that
// before_remove has something to run beside when the member's own command keeps crashing.
const standInRetryDelay = 10 * time.Second

// crashLooping reports whether a member has crashed often enough to back off, and has not been ready since.
func (p *planner) crashLooping(s *model.Slot) bool {
	c := s.Current
	return c != nil && c.ReadyAt == nil && lifecycle.Backoff(p.SpecOf(c.Revision).OnCrash, s.Crashes) > 0
}

// endBackoff lets a crashed member start again once its time has come. A member that missed its start timeout
// does not wait: it may need its peers to turn ready, so it must be running when they return.
func (p *planner) endBackoff(s *model.Slot) {
	c := s.Current
	if c.RetryAt == nil {
		return
	}
	at := c.RetryAt.AsTime()
	if p.extra(s) {
		// The first stand-in starts at once. One that fails too, as on a missing volume, must not spin.
		at = c.CreatedAt.AsTime()
		if s.Member.GetStoodIn() {
			at = at.Add(standInRetryDelay)
			c.RetryAt = timestamppb.New(at)
		}
	}
	if model.Waiting(c.CreatedAt.AsTime(), at, p.Now) && !s.LastCrash.GetMissedStartTimeout() {
		p.WakeAt(at)
		return
	}
	c.State = pending
	c.RetryAt = nil
}
