package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

// awaitVersions waits until `belay cells` or `belay routers` lists just these.
func awaitVersions(c *cluster.Cluster, list string, want ...string) {
	c.Await(func() error {
		var got []string
		for _, listed := range cluster.Query[[]struct{ Version string }](c, list) {
			got = append(got, listed.Version)
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("the %s have the versions %v, want %v", list, got, want)
		}
		return nil
	})
}

func openSocket(t *testing.T, through *cluster.Daemon, app cluster.App) *websocket.Conn {
	t.Helper()
	options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: through.Transport()}}
	//nolint:bodyclose // Dial keeps the body.
	conn, _, err := websocket.Dial(withTimeout(t), app.URL("/socket"), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.CloseNow() })
	return conn
}

// hurried has its connections idle for only an instant, so it would meet any that was closed for being so.
var hurried = cluster.Pace{Clients: 4, Jitter: cluster.Steady.Jitter, PostsOnly: true, Least: 100}

func TestReplacingTheBinaryLosesNoRequestAndRestartsNoInstance(t *testing.T) {
	c := empty(t)
	first := c.Release(1)
	web, chat, shop := c.App("web", 2), c.App("chat", 1), c.App("shop", 1)
	chat.DrainTimeout = "1h"
	up := c.Up(c.Manifest(web, chat, shop))
	up.Says("http://web.test", "http://chat.test", "http://shop.test")
	instances, oldChat := c.Settled("web", 2), c.Settled("chat", 1)[0]

	c.Set(steer.Hold, "chat")
	transport, long := up.Transport(), make(chan cluster.Result, 1)
	go func() {
		answer, err := cluster.Call[steer.Answer](transport, http.MethodPost, chat.URL("/hold"), []byte("an order"))
		long <- cluster.Result{Answer: answer, Err: err}
	}()
	c.AwaitEntry(oldChat.ID, journal.Request)
	socket, idle := openSocket(t, up, chat), up.Transport()
	postOnIdle := func() {
		if _, err := cluster.Call[steer.Answer](idle, http.MethodPost, web.URL("/"), []byte("an order")); err != nil {
			t.Errorf("a POST on a kept connection: %v", err)
		}
	}
	postOnIdle()
	loads := []*cluster.Load{up.Load(web), up.LoadAt(web, hurried), up.Load(shop)}

	// This deploy is under way through all the upgrades.
	c.Set(steer.Unready, steer.Revision("shop", "2"))
	shop = shop.Next()
	shop.Ready, shop.StartTimeout = cluster.Probe{HTTP: "/ready"}, "1h"
	deploy := c.Start("apply", "-f", c.Manifest(shop))
	c.AwaitInstance("shop", starting)
	var last string
	var serving int
	for release := 2; release <= 4; release++ {
		last = c.Release(release)
		serving = up.Upgrade(last)
		awaitVersions(c, "cells", last)
		awaitVersions(c, "routers", first, last)
		if err := echo(withTimeout(t), socket, last); err != nil {
			t.Fatalf("the WebSocket did not outlast the upgrade to %s: %v", last, err)
		}
	}
	// A terminal signals the whole process group, and only the first process must act on that.
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if err := syscall.Kill(serving, signal); err != nil {
			t.Fatal(err)
		}
	}
	c.Clear(steer.Unready, steer.Revision("shop", "2"))
	deploy.Exits(0)
	equal(t, "the revision of shop", c.Settled("shop", 1)[0].Revision, 2)

	// The first binary's router still holds a stop back, and its keeper starts the replacement.
	c.Apply(chat.Next())
	c.Run("status", "chat").Says("requests in flight to the old instance")
	undisturbed(t, c, oldChat)
	c.Clear(steer.Hold, "chat")
	if result := <-long; result.Err != nil || result.Answer.Revision != 1 {
		t.Errorf("the long request ended on revision %d, with the error %v", result.Answer.Revision, result.Err)
	}
	postOnIdle()
	transport.CloseIdleConnections()
	_ = socket.CloseNow()
	unroutedBeforeSignal(t, c, oldChat)
	awaitVersions(c, "routers", last)

	for _, load := range loads {
		t.Log(load.Clean())
	}
	undisturbed(t, c, instances...)
	equal(t, "the revision of shop, whose file an upgrade must not apply again", c.Status("shop").Revision, 2)
	c.Start(up.Args()...).Exits(1).Says(fmt.Sprintf("(PID %d)", up.PID()))
	up.Stop(syscall.SIGINT)
	if slices.ContainsFunc(pids(instances...), cluster.Alive) {
		t.Error("Ctrl-C left instances running")
	}
}

func TestEachKindOfProcessIsUpgradedUnderLoad(t *testing.T) {
	c := empty(t)
	c.Release(1)
	server := c.Server()
	cell, front := c.Cell("a", "--http", c.NewIP()+":0"), c.Router("front")
	web := c.App("web", 2)
	c.Apply(web)
	instances := c.Settled("web", 2)
	loads := []*cluster.Load{cell.Load(web), front.Load(web), front.LoadAt(web, hurried)}

	var serving []int
	for release := 2; release <= 3; release++ {
		version := c.Release(release)
		replaced := serving
		serving = []int{server.Upgrade(version), cell.Upgrade(version), front.Upgrade(version)}
		awaitVersions(c, "cells", version)
		awaitVersions(c, "routers", version, version)
		c.AwaitExit(replaced...)
	}
	undisturbed(t, c, instances...)
	c.Run("restart", "web")
	for _, load := range loads {
		load.Clean()
	}

	// Whichever of a daemon's two processes ends, the other does too.
	server.Stop(syscall.SIGTERM)
	cell.Stop(syscall.SIGKILL)
	c.AwaitExit(serving[:2]...)
	front.ExpectExit()
	c.Kill(serving[2])
	front.Exits(1).Says("ended with signal: killed")
}

func TestABinaryThatDoesNotStartLeavesTheOldOneServing(t *testing.T) {
	c := empty(t)
	first := c.Release(1)
	up := c.Up()
	web := c.App("web", 1)
	c.Apply(web)
	load := up.Load(web)
	fails := func(why string) {
		t.Helper()
		if outcome := up.Hangup(); !strings.Contains(outcome, "the upgrade failed") || !strings.Contains(outcome, why) {
			t.Fatalf("want a failure with %q, got %s", why, outcome)
		}
	}
	corrupt := func(file, content string) (repair func()) {
		path := filepath.Join(up.Dir, file)
		good, err := os.ReadFile(path)
		write := func(content []byte) {
			if err == nil {
				err = os.WriteFile(path, content, 0o600)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		write([]byte(content))
		return func() { write(good) }
	}

	if err := os.Remove(c.Installed()); err != nil {
		t.Fatal(err)
	}
	fails("no such file")
	c.Install([]byte("half of a download"))
	fails("exec format error")
	c.Install([]byte("#!/bin/sh\nexit 7\n"))
	fails("exit status 7")
	c.Install([]byte("#!/bin/sh\n"))
	fails("exited before it served")

	// This one fails only once the old server and cell have made way for it.
	second := c.Release(2)
	repair := corrupt("machine.json", `{"version": 99}`)
	fails("from a newer belay")
	repair()
	c.Run("restart", "web")
	awaitVersions(c, "cells", first)
	awaitVersions(c, "routers", first)

	// And here the old ones cannot come back either.
	instance := c.Settled("web", 1)[0]
	repair = corrupt("cell/version", "99")
	fails("written by a newer belay")
	up.Says("only the router runs on")
	servedBy(t, load, instance)
	repair()
	up.Upgrade(second)
	awaitVersions(c, "cells", second)
	undisturbed(t, c, instance)
	load.Clean()
}

func TestAnUpgradeWithoutTheKeyOrTheDatabaseLeavesTheServerRunning(t *testing.T) {
	for _, kind := range []string{"SQLite", "PostgreSQL"} {
		t.Run(kind, func(t *testing.T) {
			c := empty(t)
			version := c.Release(1)
			var db *cluster.Postgres
			var flags []string
			if kind == "PostgreSQL" {
				db = c.Postgres()
				flags = []string{"--db", db.URL}
			}
			server := c.Server(flags...)
			fails := func(why string) {
				t.Helper()
				outcome := server.Hangup()
				if !strings.Contains(outcome, "the upgrade failed") || !strings.Contains(outcome, why) {
					t.Fatalf("want a failure with %q, got %s", why, outcome)
				}
			}

			key, away := c.KeyFile(), c.KeyFile()+".away"
			err := errors.Join(os.Rename(key, away), os.WriteFile(key, []byte(strings.Repeat("0", 64)), 0o600))
			if err != nil {
				t.Fatal(err)
			}
			fails("is the wrong one")
			c.Run("token", "create", "--role", "read")
			if err := os.Rename(away, key); err != nil {
				t.Fatal(err)
			}
			if db != nil {
				db.Crash()
				fails("cannot reach the database")
				db.Start()
			}
			server.Upgrade(version)
			c.Run("token", "create", "--role", "read")
		})
	}
}

func TestCtrlCDuringAnUpgradeStillStopsTheInstances(t *testing.T) {
	c := empty(t)
	c.Release(1)
	up := c.Up()
	c.Apply(c.App("web", 1))
	instance := c.Settled("web", 1)[0]

	c.Install(
		[]byte("#!/bin/sh\n" + `echo '{"step": "prepared"}' >&3; read start <&3; echo "it hangs"; read stop <&3` +
			"\n"))
	up.Signal(syscall.SIGHUP)
	up.Says("it hangs")
	up.Stop(syscall.SIGINT)
	if cluster.Alive(instance.PID) {
		t.Errorf("%+v still runs", instance)
	}
}

func TestAReplacedRouterThatIsKilledIsReportedDead(t *testing.T) {
	c := empty(t)
	c.Release(1)
	up := c.Up()
	chat := c.App("chat", 1)
	c.Apply(chat)
	second := c.Release(2)
	replaced := up.Upgrade(second)
	awaitVersions(c, "routers", second)
	openSocket(t, up, chat)
	third := c.Release(3)
	up.Upgrade(third)
	awaitVersions(c, "routers", second, third)

	c.Kill(replaced)
	c.AwaitEvent("router.replaced", "")
	awaitVersions(c, "routers", third)
}
