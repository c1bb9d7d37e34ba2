package members

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

// Waiting says what an app is waiting for and why, a sentence for each reason.
func Waiting(w lifecycle.World, app App) []string { return newPlanner(w, app, nil).waiting() }

func (p *planner) waiting() []string {
	var all lifecycle.Reasons
	for _, s := range p.slots {
		for _, instance := range s.Retiring {
			if instance.Released || instance.Membership.Attempt == nil {
				all.Add(s, p.awaitsStop(s, instance))
			}
		}
		all.Add(s, describeAttempt(s.OnVolume()))
		all.Add(s, p.awaitsMember(s))
	}
	sentences := all.Sentences()
	if hooks := p.pendingHooks(); len(hooks) > 0 && (p.App.Paused || !p.settled()) {
		until := "every member is ready and up to date"
		if p.App.Paused {
			until = "`belay resume " + p.App.Name + "`"
		}
		for _, hook := range hooks {
			sentences = append(sentences, fmt.Sprintf("the hook %s is held until %s", hook.name, until))
		}
	}
	return sentences
}

func (p *planner) awaitsStop(s *model.Slot, instance *model.Instance) string {
	if !instance.Released && p.anyHookRuns() {
		return "stops once the hook has ended"
	}
	return p.AwaitsRetiring(s, instance)
}

// describeAttempt says which guard or hook runs beside a member. While one keeps failing, it quotes that one's output.
func describeAttempt(instance *model.Instance) string {
	a := instance.GetMembership().GetAttempt()
	if a == nil {
		return ""
	}
	name := a.Name
	if a.Purpose == model.Purpose_PURPOSE_HOOK {
		name = "the hook " + name
	}
	if a.Failures == 0 {
		return name + " is running"
	}
	const mostLines = 6
	lines := slices.DeleteFunc(slices.Clone(a.Output), func(line string) bool { return strings.TrimSpace(line) == "" })
	words := strings.Join(strings.Fields(strings.Join(lines[max(0, len(lines)-mostLines):], " ")), " ")
	if words != "" {
		words = ": " + words
	}
	return fmt.Sprintf("%s %s, and is tried again%s", name, a.Reason, words)
}

// awaitsMember says why a member is not ready, or has not stopped although it should.
func (p *planner) awaitsMember(s *model.Slot) string {
	c, cell := s.Current, p.cell(s)
	advice := fmt.Sprintf("`belay drain %s --discard-volume %s` gives up its data", cell.GetName(), s.Name())
	leaves := p.stopReason(s) == remove || leavesCell(p.stopReason(s))
	switch {
	case s.Member == nil:
		return ""
	case cell.GetLost() && !p.stoppedByDrain(s):
		return fmt.Sprintf("its volume is on cell %s, which is silent; if that is dead, %s", cell.Name, advice)
	case p.stoppedByDrain(s):
		return fmt.Sprintf("stopped with its volume until `belay uncordon %s`; or %s", cell.Name, advice)
	case c == nil:
		return ""
	case c.State == pending && s.OnVolume() != nil:
		return "starts once the old instance has exited"
	case c.State == pending && !p.hasEndpoint(s):
		return "every port for endpoints is taken; expose fewer members"
	case c.State == pending && cell != nil:
		return fmt.Sprintf("does not fit on cell %s, which has its volume: %s", cell.Name, c.Problem)
	case c.Membership.GetStandIn() || c.Ready || c.State == running && leaves:
		return p.awaitsTurn(s)
	}
	reason := p.AwaitsReadiness(s)
	if p.dueNow(s, c) && c.Assigned() {
		reason += fmt.Sprintf("; it may only miss its peers, so it is left alone for now; "+
			"`belay restart %s --now` replaces it", s.Name())
	}
	return reason
}

func (p *planner) awaitsTurn(s *model.Slot) string {
	switch reason := p.stopReason(s); {
	case reason == noReason && p.App.Paused && (p.due(s.Current) || s.Current.Revision != p.goal):
		return fmt.Sprintf("paused; `belay resume %s` goes on", s.App)
	case reason == noReason || s.Current.Membership.Attempt.GetPurpose() == model.Purpose_PURPOSE_MAY_STOP:
		return ""
	case p.anyHookRuns():
		return "stops once the hook has ended"
	case p.isLastServing(s, reason):
		return fmt.Sprintf("the last member that serves; `belay drain %s --allow-downtime` stops it", s.Member.Cell)
	case p.blocker(s, reason) != nil:
		return fmt.Sprintf("queued for a %s, behind %s", noun(reason), p.blocker(s, reason).Name())
	default:
		return "queued for a " + noun(reason)
	}
}

func noun(reason model.StopReason) string {
	switch reason {
	case remove:
		return "scale-down"
	case discard:
		return "move"
	default:
		return reason.Word()
	}
}
