package cli

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
)

type actorJSON struct {
	Token   string `json:"token"`
	Name    string `json:"name"`
	Machine string `json:"machine"`
}

type eventJSON struct {
	Seq       uint64     `json:"seq"`
	Time      *time.Time `json:"time"`
	Type      string     `json:"type"`
	Message   string     `json:"message"`
	App       string     `json:"app,omitempty"`
	Cell      string     `json:"cell,omitempty"`
	Revision  int32      `json:"revision,omitempty"`
	Operation uint64     `json:"operation,omitempty"`
	Task      string     `json:"task,omitempty"`
	Actor     *actorJSON `json:"actor,omitempty"`

	*eventInstanceJSON `from:"-"`
}

type eventInstanceJSON struct {
	Instance string `json:"instance" from:"id"`
	Index    int32  `json:"index"`
	State    string `json:"state"`
	Role     string `json:"role"`
	Ready    bool   `json:"ready"`
	ExitCode *int32 `json:"exit_code,omitempty"`
}

func (j *eventJSON) fillComputed(message proto.Message) {
	if instance := message.(*apiv1.Event).GetInstance(); instance != nil {
		j.eventInstanceJSON = new(toJSON[eventInstanceJSON](instance))
	}
}

// logJSON and taskLogJSON are filled in without toJSON, which is too slow for a flood of lines.
type logJSON struct {
	Time     time.Time `json:"time"`
	App      string    `json:"app"`
	Index    int32     `json:"index"`
	Instance string    `json:"instance"`
	Stream   string    `json:"stream"`
	Text     string    `json:"text"`
}

func toLogJSON(app string, l *apiv1.LogLine) logJSON {
	return logJSON{
		Time:     l.GetTime().AsTime(),
		App:      app,
		Index:    l.GetIndex(),
		Instance: l.GetInstance(),
		Stream:   streamOf(l),
		Text:     string(l.GetText()),
	}
}

func streamOf(l *apiv1.LogLine) string {
	if l.GetStderr() {
		return "stderr"
	}
	return "stdout"
}

type taskLogJSON struct {
	Time   time.Time `json:"time"`
	Task   string    `json:"task"`
	Stream string    `json:"stream"`
	Text   string    `json:"text"`
}

func toTaskLogJSON(task string, l *apiv1.LogLine) taskLogJSON {
	return taskLogJSON{Time: l.GetTime().AsTime(), Task: task, Stream: streamOf(l), Text: string(l.GetText())}
}
