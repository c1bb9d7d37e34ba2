package members

import (
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

// inStopOrder reports whether stop_order has named a member for this rollout.
func (p *planner) inStopOrder(s *model.Slot) bool {
	return s.OnVolume().GetMembership().GetNamedFor() == p.goal
}

// nextByStopOrder returns the members that stop_order has named. It runs again once they are all back.
func (p *planner) nextByStopOrder(queue []*model.Slot) []*model.Slot {
	if !slices.ContainsFunc(queue, p.inStopOrder) && p.mayStop(queue[0], restart) {
		p.runStopOrder(queue)
	}
	return slices.DeleteFunc(queue, func(s *model.Slot) bool { return !p.inStopOrder(s) || !p.mayStop(s, restart) })
}

// runStopOrder runs stop_order on the first member, at a moment when all of them are ready.
func (p *planner) runStopOrder(queue []*model.Slot) {
	var due []string
	for _, s := range slices.Backward(queue) {
		due = append(due, strconv.Itoa(int(s.Index)))
	}
	host := p.slots[0].Current
	answer := p.attempt(host, &model.Attempt{
		Purpose: model.Purpose_PURPOSE_STOP_ORDER, Name: "stop_order", Command: p.goalSpec.Stateful.StopOrder,
		Env: map[string]string{"BELAY_DUE": strings.Join(due, " ")}, Timeout: p.goalSpec.Stateful.GuardTimeout,
	})
	if answer == nil {
		return
	}
	named, problem := parseStopOrder(answer.Stdout, due)
	if problem != "" {
		p.rejectAttempt(host, answer, problem)
		return
	}
	for _, s := range queue {
		if slices.Contains(named, strconv.Itoa(int(s.Index))) {
			s.Current.Membership.NamedFor = p.goal
		}
	}
}

// parseStopOrder picks the due indices out of what stop_order printed.
func parseStopOrder(stdout string, due []string) (named []string, problem string) {
	for word := range strings.FieldsSeq(strings.ReplaceAll(stdout, ",", " ")) {
		index, err := strconv.ParseUint(word, 10, 31)
		if err != nil {
			return nil, "printed " + model.Quote(word) + ", which is not an index"
		}
		word = strconv.FormatUint(index, 10)
		if slices.Contains(due, word) {
			named = append(named, word)
		}
	}
	if len(named) == 0 {
		return nil, "named no member that is due"
	}
	return named, ""
}
