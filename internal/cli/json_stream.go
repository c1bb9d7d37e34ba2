package cli

import (
	"time"

	"github.com/belay-run/belay/internal/apiv1"
)

type actorJSON struct {
	Token   string `json:"token"`
	Name    string `json:"name"`
	Machine string `json:"machine"`
}

func toActorJSON(a *apiv1.Actor) *actorJSON {
	if a == nil {
		return nil
	}
	return &actorJSON{Token: a.GetToken(), Name: a.GetName(), Machine: a.GetMachine()}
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
	*eventInstanceJSON
}

type eventInstanceJSON struct {
	Instance string `json:"instance"`
	Index    int32  `json:"index"`
	State    string `json:"state"`
	Role     string `json:"role"`
	Ready    bool   `json:"ready"`
	ExitCode *int32 `json:"exit_code,omitempty"`
}

func toEventJSON(e *apiv1.Event) eventJSON {
	event := eventJSON{
		Seq:       e.GetSeq(),
		Time:      optionalTime(e.GetTime()),
		Type:      e.GetType(),
		Message:   e.GetMessage(),
		App:       e.GetApp(),
		Cell:      e.GetCell(),
		Revision:  e.GetRevision(),
		Operation: e.GetOperation(),
		Task:      e.GetTask(),
		Actor:     toActorJSON(e.GetActor()),
	}
	if i := e.GetInstance(); i != nil {
		event.eventInstanceJSON = &eventInstanceJSON{
			Instance: i.GetId(),
			Index:    i.GetIndex(),
			State:    enumWord(i.GetState()),
			Role:     enumWord(i.GetRole()),
			Ready:    i.GetReady(),
			ExitCode: i.ExitCode,
		}
	}
	return event
}

type logJSON struct {
	Time     *time.Time `json:"time"`
	App      string     `json:"app"`
	Index    int32      `json:"index"`
	Instance string     `json:"instance"`
	Stream   string     `json:"stream"`
	Text     string     `json:"text"`
}

func toLogJSON(app string, l *apiv1.LogLine) logJSON {
	return logJSON{
		Time:     optionalTime(l.GetTime()),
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
	Time   *time.Time `json:"time"`
	Task   string     `json:"task"`
	Stream string     `json:"stream"`
	Text   string     `json:"text"`
}

func toTaskLogJSON(task string, l *apiv1.LogLine) taskLogJSON {
	return taskLogJSON{Time: optionalTime(l.GetTime()), Task: task, Stream: streamOf(l), Text: string(l.GetText())}
}
