package e2e

import (
	"testing"

	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

type kill struct{ Instance, Task, Reason string }

func lastKill(c *cluster.Cluster, app string) kill {
	return cluster.Query[struct {
		LastKill kill `json:"last_kill"`
	}](c, "status", app).LastKill
}

func TestWhatOutlastsItsStopTimeoutIsReportedAsKilled(t *testing.T) {
	const reason = "outlasted its stop_timeout of 1s, and was killed with SIGKILL"
	c, up := oneMachine(t)
	web, prompt := c.App("web", 1).With(steer.ExitAfter, "1h"), c.App("prompt", 1)
	web.StopTimeout = "1s"
	c.Apply(web, prompt)

	old := c.Settled("web", 1)[0]
	c.Run("restart", "web")
	equal(t, "the event's message", c.AwaitEvent("instance.killed", old.ID).Message, reason)
	equal(t, "the last kill", lastKill(c, "web"), kill{Instance: old.ID, Reason: reason})
	c.Run("status", "web").Says("Last kill:   web/0 at revision 1", reason)
	up.Says("instance.killed")

	c.Run("restart", "prompt")
	c.Settled("prompt", 1)
	equal(t, "the last kill of an app that exits in time", lastKill(c, "prompt"), kill{})

	const stubborn = `trap "" TERM; echo began; while :; do sleep 1; done`
	task := cluster.Decode[struct{ ID string }](c.Run("task",
		"run", "--app", "web", "--detach", "-o", "json", "--", "sh", "-c", stubborn))
	awaitText(c, func() string { return c.Run("task", "logs", task.ID).Stdout() }, "began")
	c.Run("task", "cancel", task.ID).Says("got SIGKILL")
	c.AwaitEvent("task.killed", "")
	equal(t, "the last kill", lastKill(c, "web"), kill{Task: task.ID, Reason: reason})

	// The record outlasts the slot.
	old = c.Settled("web", 1)[0]
	c.Run("scale", "web", "0")
	c.Settled("web", 0)
	equal(t, "the last kill", lastKill(c, "web").Instance, old.ID)

	// A member's restart waits for the exit, so its receipt knows.
	member := "kind: StatefulApp\nname: db\nstop_timeout: 1s\ncommand: [sh, -c, '" + stubborn + "']\n"
	c.ApplyText(member).Exits(0)
	awaitText(c, func() string { return c.Run("logs", "db").Stdout() }, "began")
	c.Run("restart", "db").Says("1 instance outlasted stop_timeout and got SIGKILL")
}
