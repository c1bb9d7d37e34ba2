package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

func TestSecretsInFlagsLeaveTheProcessList(t *testing.T) {
	t.Parallel()
	c := cluster.New(t)
	const password = "sesame"
	c.Release(1)
	server := c.Server("--db", c.Postgres().URL+"&sslpassword="+password)
	token := strings.TrimSpace(c.Run("token", "create", "--role", "cell").Stdout())
	daemons := []*cluster.Daemon{server, c.Cell("a", "--token="+token), c.Router("front", "--token", token)}

	version := c.Release(2)
	for _, d := range daemons {
		for _, pid := range []int{d.PID(), d.Upgrade(version)} {
			line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			if err != nil {
				t.Fatal(err)
			}
			text := string(line)
			if !strings.Contains(text, d.Dir) || strings.Contains(text, password) || strings.Contains(text, token) {
				t.Errorf("anyone can read %q", line)
			}
		}
	}
	if _, err := os.Stat(server.Dir + "/state.db"); err == nil {
		t.Error("the server has lost its --db, and uses SQLite")
	}
}
