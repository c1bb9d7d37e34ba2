package members

import (
	"fmt"

	"github.com/belay-run/belay/internal/core/model"
)

// Events tells what became of the attempts in a slot. Either side may be nil. A guard that keeps refusing
// in the same words is told of once.
func Events(before, after *model.Slot) (events []*model.Event) {
	for _, instance := range after.Instances() {
		was, _ := before.Find(instance.Id)
		last, now := was.GetMembership().GetAttempt(), instance.Membership.GetAttempt()
		what := "guard."
		if now.GetPurpose() == model.Purpose_PURPOSE_HOOK {
			what = "hook."
		}
		event := &model.Event{
			App:      after.App,
			Cell:     instance.Cell,
			Revision: instance.Revision,
			Message:  fmt.Sprintf("%s on %s", now.GetName(), after.Name()),
		}
		switch repeated := what == "guard." && now.GetFailures() > 0; {
		case now == nil:
			continue
		case now.Running() && now.Id != last.GetId() && !repeated:
			event.Type = what + "started"
		case now.Passed && !last.GetPassed():
			event.Type = what + "succeeded"
		case now.Id == last.GetId() && now.Failures > last.Failures && (what == "hook." || now.Reason != last.Reason):
			event.Type, event.Message = what+"failed", event.Message+" "+now.Reason
		default:
			continue
		}
		events = append(events, event)
	}
	return events
}
