package cli

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
)

type taskJSON struct {
	ID          string     `json:"id"`
	State       string     `json:"state"`
	App         string     `json:"app"`
	Revision    int32      `json:"revision"`
	Command     []string   `json:"command" from:"-"`
	Domain      string     `json:"domain"`
	Cell        string     `json:"cell"`
	CreatedAt   *time.Time `json:"created_at"`
	CompletedAt *time.Time `json:"completed_at"`
	Waiting     []string   `json:"waiting" from:"-"`
	Failed      bool       `json:"failed"`
	Reason      string     `json:"reason"`
	ExitCode    *int32     `json:"exit_code"`
	Killed      bool       `json:"killed"`
	Release     bool       `json:"release"`
	Job         string     `json:"job"`
	Output      []string   `json:"output"`
}

// waitingList makes a list of at most one reason, as it is for an app and an operation.
func waitingList(reason string) []string {
	if reason == "" {
		return []string{}
	}
	return []string{reason}
}

func (j *taskJSON) fillComputed(message proto.Message) {
	task := message.(*apiv1.Task)
	j.Command = nonNil(commandOf(task))
	j.Waiting = waitingList(task.GetWaiting())
}

type jobJSON struct {
	Name     string     `json:"name"`
	Schedule string     `json:"schedule"`
	NextRun  *time.Time `json:"next_run"`
	Waiting  []string   `json:"waiting" from:"-"`
	Current  *taskJSON  `json:"current"`
	Last     *taskJSON  `json:"last"`
}

func (j *jobJSON) fillComputed(message proto.Message) {
	j.Waiting = waitingList(message.(*apiv1.Job).GetWaiting())
}
