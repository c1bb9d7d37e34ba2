package cli

import (
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

// killedNotice go after what a process was, if it had to be killed.
const killedNotice = "outlasted stop_timeout and got SIGKILL"

func killLines(app string, kill *apiv1.Kill, now time.Time) []screen.Line {
	if kill == nil {
		return nil
	}
	who := slotName(app, kill.GetIndex())
	if kill.GetTask() != "" {
		who = "task " + kill.GetTask()
	}
	return statusField("Last kill", "", screen.Line{screen.Yellow.Textf("%s at revision %d on %s, %s ago: %s",
		who, kill.GetRevision(), kill.GetCell(), age(now.Sub(kill.GetTime().AsTime())), kill.GetReason())})
}

// taskReason says why a task failed, and if its process had to be killed.
func taskReason(task *apiv1.Task) string {
	switch {
	case !task.GetKilled():
		return task.GetReason()
	case task.GetReason() == "":
		return "it " + killedNotice
	default:
		return task.GetReason() + "; it " + killedNotice
	}
}

type killJSON struct {
	Instance string     `json:"instance"`
	Index    int32      `json:"index"`
	Task     string     `json:"task"`
	Revision int32      `json:"revision"`
	Cell     string     `json:"cell"`
	Time     *time.Time `json:"time"`
	Reason   string     `json:"reason"`
}

func toKillJSON(k *apiv1.Kill) *killJSON {
	if k == nil {
		return nil
	}
	return &killJSON{
		Instance: k.GetInstance(), Index: k.GetIndex(), Task: k.GetTask(), Revision: k.GetRevision(), Cell: k.GetCell(),
		Time: optionalTime(k.GetTime()), Reason: k.GetReason(),
	}
}
