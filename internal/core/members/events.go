package members

import (
	"fmt"

	"github.com/belay-run/belay/internal/core/model"
)

// Events tells what became of the guards and hooks in a slot. Either side may be nil.
func Events(before, after *model.Slot) (events []*model.Event) {
	for _, instance := range after.Instances() {
		was, _ := before.Find(instance.Id)
		last, now := was.GetMembership().GetAttempt(), instance.Membership.GetAttempt()
		if now == nil {
			continue
		}
		event := &model.Event{
			Type:     "guard.",
			App:      after.App,
			Cell:     instance.Cell,
			Revision: instance.Revision,
			Message:  fmt.Sprintf("%s on %s", now.Name, after.Name()),
		}
		isHook := now.Purpose == model.Purpose_PURPOSE_HOOK
		if isHook {
			event.Type = "hook."
		}
		// A guard that keeps refusing in the same words makes only one pair of events.
		isNew := now.Id != last.GetId()
		switch {
		case isNew && now.Running() && (isHook || now.Failures == 0):
			event.Type += "started"
		case now.Passed && !last.GetPassed():
			event.Type += "succeeded"
		case !isNew && now.Failures > last.Failures && (isHook || now.Reason != last.Reason):
			event.Type += "failed"
			event.Message += " " + now.Reason
		default:
			continue
		}
		events = append(events, event)
	}
	return events
}
