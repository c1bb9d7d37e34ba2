package members

import (
	"maps"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// The pause after a failed attempt doubles from the first to the longest.
const (
	firstPause        = time.Second
	longestGuardPause = 4 * time.Second
	longestHookPause  = 30 * time.Second
)

// ask has a member run a command until it succeeds, and then returns that attempt. A rule must ask in
// each pass for as long as it wants the answer.
func (p *planner) ask(instance *model.Instance, question *model.Attempt) *model.Attempt {
	m := instance.Membership
	last := m.Attempt
	p.asked[instance.Id] = true
	switch {
	case !sameQuestion(last, question) && !runsHook(instance):
	case last.Running():
		return nil
	case last.Passed:
		m.Attempt = nil
		return last
	case model.Waiting(last.EndedAt.AsTime(), retryAt(last), p.Now):
		p.pass.WakeAt(retryAt(last))
		return nil
	default:
		question.Failures, question.Reason, question.Output = last.Failures, last.Reason, last.Output
	}
	question.Id, m.Attempt = p.NewID(), question
	return nil
}

// reject makes a failure of an attempt that exited 0 with an answer that is of no use.
func (p *planner) reject(instance *model.Instance, answer *model.Attempt, problem string) {
	answer.Passed, answer.Reason, answer.Stdout = false, problem, ""
	answer.Failures++
	instance.Membership.Attempt = answer
	p.pass.WakeAt(retryAt(answer))
}

// consult asks one of the commands that come before a stop. One that the app does not have agrees.
func (p *planner) consult(instance *model.Instance, purpose model.Purpose, reason model.StopReason) bool {
	stateful := p.goalSpec.Stateful
	question := &model.Attempt{
		Purpose: purpose,
		Env:     map[string]string{"BELAY_STOP_REASON": reason.Word()},
		Timeout: stateful.GuardTimeout,
	}
	switch purpose {
	case model.Purpose_PURPOSE_BEFORE_REMOVE:
		question.Name, question.Command = "before_remove", stateful.BeforeRemove
	case model.Purpose_PURPOSE_BEFORE_STOP:
		question.Name, question.Command = "before_stop", stateful.BeforeStop
	default:
		question.Name, question.Command = "may_stop", stateful.MayStop
	}
	return question.Command == nil || p.ask(instance, question) != nil
}

func sameQuestion(a, b *model.Attempt) bool {
	return a != nil && a.Purpose == b.Purpose && a.Name == b.Name && a.Occasion == b.Occasion &&
		proto.Equal(a.Command, b.Command) && proto.Equal(a.Timeout, b.Timeout) && maps.Equal(a.Env, b.Env)
}

func retryAt(failed *model.Attempt) time.Time {
	longest := longestGuardPause
	if failed.Purpose == model.Purpose_PURPOSE_HOOK {
		longest = longestHookPause
	}
	return failed.EndedAt.AsTime().Add(min(firstPause<<min(failed.Failures-1, 10), longest))
}

// dropUnasked calls off the attempts that no rule wants any more, which has their cells kill them. A hook
// always runs to its end.
func (p *planner) dropUnasked(s *model.Slot) {
	for _, instance := range s.Instances() {
		if m := instance.Membership; m != nil && !p.asked[instance.Id] && !runsHook(instance) {
			m.Attempt = nil
		}
	}
}
