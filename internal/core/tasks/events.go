package tasks

import (
	"cmp"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

// Event tells what became of a task, or is nil if that is no news. Either side may be nil.
func Event(before, after *model.Task) *model.Event {
	task := cmp.Or(after, before)
	event := &model.Event{Task: task.Id, App: task.App, Revision: task.Revision, Cell: task.Cell}
	switch {
	case before == nil:
		event.Type = "task.created"
	case after == nil:
		event.Type = "task.removed"
	case Ended(after) && !Ended(before) && after.Failed:
		event.Type = "task.failed"
		event.Message = after.Reason
	case Ended(after) && !Ended(before):
		event.Type = "task.succeeded"
	case after.State == Running && before.State != Running:
		event.Type = "task.started"
	case after.Rejections != before.Rejections:
		event.Type = "task.rejected"
		event.Message = after.Rejection
	default:
		return nil
	}
	if task.Managed() {
		event.Message = strings.TrimSuffix(title(task)+": "+event.Message, ": ")
	}
	return event
}
