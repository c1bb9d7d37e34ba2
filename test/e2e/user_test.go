package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

func rootCluster(t *testing.T) *cluster.Cluster {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("changing the user needs root")
	}
	return empty(t)
}

// asService goes among a daemon's flags, and has it look as one that systemd has started.
func asService() string { return cluster.Env("INVOCATION_ID", "1") }

func taskUID(c *cluster.Cluster) string {
	return strings.TrimSpace(c.Run("task", "run", "--", "id", "-u").Stdout())
}

func TestOnlyADaemonStartedByHandOnLoopbackRunsAppsAsRoot(t *testing.T) {
	for name, test := range map[string]struct {
		flags []string
		is    func(uid string) bool
	}{
		"by hand":       {nil, func(uid string) bool { return uid == "0" }},
		"with the flag": {[]string{"--default-user", "54321"}, func(uid string) bool { return uid == "54321" }},
		"as a service": {[]string{cluster.Env("NOTIFY_SOCKET", "/nonexistent")},
			func(uid string) bool { return uid != "0" }},
	} {
		t.Run(name, func(t *testing.T) {
			c := rootCluster(t)
			up := c.Up(test.flags...)
			before := taskUID(c)
			if outcome := up.Hangup(); !strings.Contains(outcome, "msg=upgraded") {
				t.Fatal(outcome)
			}
			if after := taskUID(c); !test.is(before) || after != before {
				t.Errorf("a task runs as %s, and after an upgrade as %s", before, after)
			}
		})
	}
}

func TestABadDefaultUserIsRefused(t *testing.T) {
	c := empty(t)
	c.Start("up", "--api", c.NewIP()+":0", "--http", c.NewIP()+":0",
		"--default-user", "no-such-user").Exits(2).Says("--default-user", "no-such-user")
}

func TestAnAppCannotReadBelaysFiles(t *testing.T) {
	c := rootCluster(t)
	up := c.Up(asService(), "--access-log", filepath.Join(c.Dir, "up", "access.log"))
	c.SetSecret("word", "open sesame")
	c.ApplyText(`
name: web
command: [sh, -c, 'echo started; exec sleep 600']
source: ` + filepath.Join(cluster.Root(), "examples/hello") + `
---
kind: StatefulApp
name: db
user: "54321"
command: 'echo data >$BELAY_VOLUME/data; exec sleep 600'
ready: {command: 'test -e $BELAY_VOLUME/data'}
files: {conf: {content: "${secret.word}"}}
`).Exits(0)
	web, db := c.Settled("web", 1)[0], c.Settled("db", 1)[0]

	paths := []string{c.KeyFile()}
	for _, pid := range []int{up.PID(), up.Keeper(), db.PID} {
		paths = append(paths, fmt.Sprintf("/proc/%d/environ", pid))
	}
	err := filepath.WalkDir(up.Dir, func(path string, entry fs.DirEntry, err error) error {
		own := strings.Contains(path, "/instances/"+web.ID)
		if err == nil && !own && entry.Name() != "belay" && entry.Name() != "ca.pem" { // The binary and a certificate.
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{
		"/state.db", "/client.yaml", "/machine.json", "/keeper/socket", "/notes/", "/logs/", "/sources/",
		"/data", "/conf",
	} {
		if !strings.Contains(strings.Join(paths, " "), name) {
			t.Errorf("there is no %s to try", name)
		}
	}
	const try = `for path; do if [ -r "$path" ] || [ -w "$path" ]; then echo "$path"; fi; done`
	open := c.Run(append([]string{"exec", "web/0", "--", "sh", "-c", try, "sh", "main.go"}, paths...)...).Stdout()
	equal(t, "what the app may read or write", strings.Fields(open), []string{"main.go"})
}
