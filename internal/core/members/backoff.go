package members

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

const standInPause = 10 * time.Second

// hopeless reports whether a member keeps crashing.
func (p *planner) hopeless(s *model.Slot) bool {
	c := s.Current
	return c != nil && c.ReadyAt == nil && lifecycle.Backoff(p.spec(c.Revision).OnCrash, s.Crashes) > 0
}

// endBackoff does not make a member wait that has just waited for its start timeout. It may need its peers
// to turn ready, and then it must be there when they return.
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
			at = at.Add(standInPause)
			c.RetryAt = timestamppb.New(at)
		}
	}
	if model.Waiting(c.CreatedAt.AsTime(), at, p.Now) && !s.LastCrash.GetMissedStartTimeout() {
		p.pass.WakeAt(at)
		return
	}
	c.State, c.RetryAt = pending, nil
}
