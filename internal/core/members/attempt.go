package members

import (
	"maps"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// The delay after a failed attempt doubles up to a maximum.
const (
	firstRetryDelay    = time.Second
	maxGuardRetryDelay = 4 * time.Second
	maxHookRetryDelay  = 30 * time.Second
)

// attempt has a member run a command until it succeeds, and then returns the attempt that did. A rule must call
// it in each pass for as long as it wants the result.
func (p *planner) attempt(instance *model.Instance, next *model.Attempt) *model.Attempt {
	m := instance.Membership
	last := m.Attempt
	p.wantsAttempt[instance.Id] = true
	switch {
	case !sameCommand(last, next) && !runsHook(instance):
		// The next one starts at once, with no failures counted.
	case last.Running():
		return nil
	case last.Passed:
		m.Attempt = nil
		return last
	case model.Waiting(last.EndedAt.AsTime(), retryAt(last), p.Now):
		p.WakeAt(retryAt(last))
		return nil
	default:
		next.Failures = last.Failures
		next.Reason = last.Reason
		next.Output = last.Output
	}
	next.Id = p.NewID()
	m.Attempt = next
	return nil
}

// rejectAttempt turns an attempt that exited 0 into a failure, because its output is of no use.
func (p *planner) rejectAttempt(instance *model.Instance, answer *model.Attempt, problem string) {
	answer.Passed = false
	answer.Reason = problem
	answer.Stdout = ""
	answer.Failures++
	instance.Membership.Attempt = answer
	p.WakeAt(retryAt(answer))
}

// runGuard runs one of the commands that come before a stop, and reports whether it has succeeded. A guard that
// the app does not have succeeds at once.
func (p *planner) runGuard(instance *model.Instance, purpose model.Purpose, reason model.StopReason) bool {
	stateful := p.goalSpec.Stateful
	next := &model.Attempt{
		Purpose: purpose,
		Env:     map[string]string{"BELAY_STOP_REASON": reason.Word()},
		Timeout: stateful.GuardTimeout,
	}
	switch purpose {
	case model.Purpose_PURPOSE_BEFORE_REMOVE:
		next.Name, next.Command = "before_remove", stateful.BeforeRemove
	case model.Purpose_PURPOSE_BEFORE_STOP:
		next.Name, next.Command = "before_stop", stateful.BeforeStop
	default:
		next.Name, next.Command = "may_stop", stateful.MayStop
	}
	return next.Command == nil || p.attempt(instance, next) != nil
}

func sameCommand(a, b *model.Attempt) bool {
	return a != nil && a.Purpose == b.Purpose && a.Name == b.Name && a.Occasion == b.Occasion &&
		proto.Equal(a.Command, b.Command) && proto.Equal(a.Timeout, b.Timeout) && maps.Equal(a.Env, b.Env)
}

func retryAt(failed *model.Attempt) time.Time {
	longest := maxGuardRetryDelay
	if failed.Purpose == model.Purpose_PURPOSE_HOOK {
		longest = maxHookRetryDelay
	}
	return failed.EndedAt.AsTime().Add(min(firstRetryDelay<<min(failed.Failures-1, 10), longest))
}

// cancelUnwantedAttempts removes the attempts that no rule wants any more, so that their cells kill them.
// A hook always runs to its end.
func (p *planner) cancelUnwantedAttempts(s *model.Slot) {
	for _, instance := range s.Instances() {
		if m := instance.Membership; m != nil && !p.wantsAttempt[instance.Id] && !runsHook(instance) {
			m.Attempt = nil
		}
	}
}
