package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

func TestFollowedLogsHaveWhatWasWrittenWhileNoServerLed(t *testing.T) {
	c := empty(t)
	server, cell, app := c.Server(), c.Cell("a"), c.App("web", 1)
	gate := filepath.Join(c.Dir, "gate")
	app.Command = []string{
		"sh",
		"-c", `echo before; (until [ -e "$1" ]; do sleep 0.05; done; echo meanwhile; : >"$1.passed") & exec "$0"`,
		cluster.Program("app"), gate,
	}
	c.Apply(app)
	follower := c.Start("logs", "-f", "web").Says("before")

	cell.Link.Cut()
	server.Stop(syscall.SIGKILL)
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	c.Await(func() error {
		_, err := os.Stat(gate + ".passed")
		return err
	})
	server.Start()
	follower.Says("may be missing")
	cell.Link.Heal()
	follower.Says("meanwhile")
}
