package members

import (
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

func (p *planner) isNamed(s *model.Slot) bool {
	return s.OnVolume().GetMembership().GetNamedFor() == p.goal
}

// inOrder returns the members that stop_order has named. It is asked again once they are all back.
func (p *planner) inOrder(queue []*model.Slot) []*model.Slot {
	if !slices.ContainsFunc(queue, p.isNamed) && p.free(queue[0], restart) {
		p.askOrder(queue)
	}
	return slices.DeleteFunc(queue, func(s *model.Slot) bool { return !p.isNamed(s) || !p.free(s, restart) })
}

// askOrder runs stop_order on the first member, at a moment when all of them are ready.
func (p *planner) askOrder(queue []*model.Slot) {
	var due []string
	for _, s := range slices.Backward(queue) {
		due = append(due, strconv.Itoa(int(s.Index)))
	}
	host := p.slots[0].Current
	answer := p.ask(host, &model.Attempt{
		Purpose: model.Purpose_PURPOSE_STOP_ORDER, Name: "stop_order", Command: p.goalSpec.Stateful.StopOrder,
		Env: map[string]string{"BELAY_DUE": strings.Join(due, " ")}, Timeout: p.goalSpec.Stateful.GuardTimeout,
	})
	if answer == nil {
		return
	}
	named, problem := readOrder(answer.Stdout, due)
	if problem != "" {
		p.reject(host, answer, problem)
		return
	}
	for _, s := range queue {
		if slices.Contains(named, strconv.Itoa(int(s.Index))) {
			s.Current.Membership.NamedFor = p.goal
		}
	}
}

// readOrder picks the due indices out of what stop_order printed.
func readOrder(stdout string, due []string) (named []string, problem string) {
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
