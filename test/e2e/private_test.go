package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

// callerAndCallee gives an app with no route and a raw TCP port, and one that refers to both of its ports.
func callerAndCallee(c *cluster.Cluster, callees int) (web, db cluster.App) {
	db = c.App("db", callees)
	db.Routes, db.ExtraPorts, db.DrainTimeout = nil, []string{"raw"}, "1h"
	web = c.App("web", 1).With("DB", "${app.db}").With("RAW", "${app.db.host}:${app.db.port.raw}")
	return web, db
}

// toldTo is what an instance has in its environment and its files.
func toldTo(t *testing.T, c *cluster.Cluster, instance cluster.Instance) steer.Self {
	t.Helper()
	self, err := cluster.Call[steer.Self](c.TransportTo(instance.Address), http.MethodGet, "http://app/self", nil)
	if err != nil {
		t.Fatal(err)
	}
	return self
}

// talk is a connection to the test app's raw port.
type talk struct {
	*net.TCPConn
	reader   *bufio.Reader
	instance string
}

func openTalk(address string) (talk, error) {
	conn, err := net.DialTimeout("tcp", address, cluster.Patience)
	if err != nil {
		return talk{}, err
	}
	_ = conn.SetDeadline(time.Now().Add(cluster.Patience))
	k := talk{TCPConn: conn.(*net.TCPConn), reader: bufio.NewReader(conn)}
	greeting, err := k.reader.ReadString('\n')
	k.instance = strings.TrimSpace(greeting)
	if err != nil {
		_ = conn.Close()
	}
	return k, err
}

// finish closes the sending side, and must still hear all that the app has to say.
func (k talk) finish() error {
	defer k.Close()
	_ = k.SetDeadline(time.Now().Add(cluster.Patience))
	_, err := io.WriteString(k, "some words\n")
	err = errors.Join(err, k.CloseWrite())
	rest, failure := io.ReadAll(k.reader)
	err = errors.Join(err, failure)
	if err == nil && string(rest) != "some words\nbye\n" {
		err = fmt.Errorf("the app said %q", rest)
	}
	return err
}

func mustTalk(t *testing.T, address string) talk {
	t.Helper()
	k, err := openTalk(address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = k.Close() })
	return k
}

// rawLoad keeps short talks open. The result ends it, and checks that none failed and that so many instances answered.
func rawLoad(t *testing.T, address string) (clean func(instances int)) {
	ctx, cancel := context.WithCancel(t.Context())
	var mu sync.Mutex
	var failures []error
	var clients sync.WaitGroup
	answered := map[string]bool{}
	for range 3 {
		clients.Go(func() {
			for last := false; !last; {
				last = ctx.Err() != nil
				k, err := openTalk(address)
				time.Sleep(cluster.Steady.Work)
				if err == nil {
					err = k.finish()
				}
				mu.Lock()
				answered[k.instance] = true
				if err != nil {
					failures = append(failures, err)
				}
				mu.Unlock()
			}
		})
	}
	t.Cleanup(clients.Wait)
	return func(instances int) {
		t.Helper()
		cancel()
		clients.Wait()
		if len(failures) > 0 || len(answered) < instances {
			t.Errorf("%d instances answered over TCP, want %d; the failures: %v", len(answered), instances, failures)
		}
	}
}

func TestCallsBetweenAppsOutlastARestartADeployAndADrain(t *testing.T) {
	c := empty(t)
	c.Server()
	c.Cell("caller", "--tag", "web")
	c.Cell("a", "--tag", "db")
	c.Cell("b", "--tag", "db")
	web, db := callerAndCallee(c, 2)
	web.Tags, db.Tags = []string{"web"}, []string{"db"}
	c.Apply(web, db)
	env := toldTo(t, c, c.Settled("web", 1)[0]).Env
	load, rawClean := c.LoadOn(env["DB"], db, cluster.Steady), rawLoad(t, env["RAW"])

	// An hour's drain_timeout would outlast the test, if a connection that is only kept alive held an instance.
	spare, err := net.Dial("tcp", env["DB"])
	if err != nil {
		t.Fatal(err)
	}
	defer spare.Close()
	for _, change := range [][]string{{"restart", "db"}, {"apply", "-f", c.Manifest(db.Next())}} {
		old := c.Settled("db", 2)
		if receipt := c.Run(change...); !strings.Contains(receipt.Stdout()+receipt.Stderr(), " 0 failed") {
			t.Errorf("there is no clean receipt: %s", receipt)
		}
		unroutedBeforeSignal(t, c, old...)
		servedBy(t, load, c.Settled("db", 2)...)
	}

	onA := c.AwaitInstance("db", func(i cluster.Instance) bool { return i.Cell == "a" })
	var long talk
	c.Await(func() error {
		long = mustTalk(t, env["RAW"])
		if long.instance != onA.ID {
			return errors.Join(errors.New("it reached the other instance"), long.finish())
		}
		return nil
	})
	drain := c.Start("drain", "a").Says("caller (its cell's proxy) has requests in flight")
	undisturbed(t, c, onA)
	if err := long.finish(); err != nil {
		t.Error(err)
	}
	drain.Exits(0)
	unroutedBeforeSignal(t, c, onA)
	load.Clean()
	rawClean(6)
	equal(t, "the public routers", len(cluster.Query[[]struct{ Name string }](c, "routers")), 0)
}

func TestACellThatWasKilledOpensItsAddressesAgain(t *testing.T) {
	c := empty(t)
	c.Server()
	cell := c.Cell("only")
	web, db := callerAndCallee(c, 1)
	c.Apply(web, db)
	caller := c.Settled("web", 1)[0]
	address := toldTo(t, c, caller).Env["RAW"]
	cell.Stop(syscall.SIGKILL)
	cell.Start()
	c.AwaitEvent("proxy.replaced", "")
	c.Run("restart", "db")
	if k := mustTalk(t, address); k.instance != c.Settled("db", 1)[0].ID {
		t.Errorf("it reached %s", k.instance)
	}
	undisturbed(t, c, caller)
}

func TestMembersReachEachOtherAndTheirAppThroughTheProxies(t *testing.T) {
	c, _ := machines(t, "a", "b")
	db := c.StatefulApp("db", 2, 2)
	db.ExposeMembers, db.Env["SELF"] = "db.test", "${app.db}"
	c.Deploy(db).Exits(0) // Neither is ready until it reaches the other.
	c.AwaitMesh(c.Settled("db", 2)...)
	c.Run("task", "run", "--app", "db", "--", "bash", "-c",
		`exec 3<>"/dev/tcp/${SELF/://}"; printf 'GET /ready HTTP/1.0\r\n\r\n' >&3; cat <&3`).Says("200 OK")
}

func TestOnlyTheProxiesOfAnAppAreWaitedFor(t *testing.T) {
	c := empty(t)
	c.Server()
	c.Cell("main", "--tag", "main")
	aside := c.Cell("aside", "--tag", "aside")
	web, db := callerAndCallee(c, 1)
	cache := c.App("cache", 1)
	shop := c.App("shop", 1).With("CACHE", "${app.cache}")
	web.Tags, db.Tags, cache.Tags, shop.Tags = []string{"main"}, []string{"main"}, []string{"main"}, []string{"aside"}
	c.Apply(web, db, cache, shop)
	oldDB, oldCache := c.Settled("db", 1), c.Settled("cache", 1)

	aside.Signal(syscall.SIGSTOP)
	defer aside.Signal(syscall.SIGCONT)
	held := c.Start("restart", "cache")
	c.Run("restart", "db")
	unroutedBeforeSignal(t, c, oldDB...)
	if slices.ContainsFunc(c.Events(), func(e cluster.Event) bool { return e.Type == "proxy.lost" }) {
		t.Fatal("the restart ended only when the other cell's proxy was lost")
	}
	held.Says("aside (its cell's proxy) has yet to")
	undisturbed(t, c, oldCache...)
	aside.Signal(syscall.SIGCONT)
	held.Exits(0)
}

type privateEndpoint struct {
	Kind, Name string
	Wanted     bool
	UsedBy     []string `json:"used_by"`
}

func internalEndpoints(c *cluster.Cluster) []privateEndpoint {
	return slices.DeleteFunc(cluster.Query[[]privateEndpoint](c, "endpoints"), func(e privateEndpoint) bool {
		return e.Kind != "internal"
	})
}

func TestAnAddressStaysUntilItsLastUserHasExited(t *testing.T) {
	c, up := oneMachine(t)
	web, db := callerAndCallee(c, 1)
	c.Start("apply", "-f", c.Manifest(web)).Exits(1).Says("web refers to the app db, which does not exist")
	web.Files = map[string]cluster.File{"conf": {Content: "${app.db.host} ${app.db.port}"}}
	web.DrainTimeout = "1h"
	c.Apply(web, db)
	self := toldTo(t, c, c.Settled("web", 1)[0])
	equal(t, "the file", self.Files["conf"], strings.Replace(self.Env["DB"], ":", " ", 1))
	c.Run("task", "run", "--", "echo", "${app.db}").Says(self.Env["DB"])
	c.Start("delete", "db").Exits(1).Says("db is referred to by web", "--force")

	// A request that it still serves keeps the old instance of the caller running.
	c.Set(steer.Hold, "web")
	upstream := up.Transport()
	answered := make(chan error, 1)
	go func() {
		_, err := cluster.Call[steer.Answer](upstream, http.MethodGet, web.URL("/hold"), nil)
		answered <- err
	}()
	c.AwaitEntry(c.PS("web")[0].ID, journal.Request)
	c.Apply(c.App("web", 1))
	held := []privateEndpoint{
		{"internal", "${app.db}", false, []string{"web/0"}}, {"internal", "${app.db.port.raw}", false,
			[]string{"web/0"}},
	}
	equal(t, "the endpoints", internalEndpoints(c), held)
	if err := mustTalk(t, self.Env["RAW"]).finish(); err != nil {
		t.Error(err)
	}
	c.Run("delete", "db")
	equal(t, "the endpoints of a deleted app", internalEndpoints(c), held)

	c.Clear(steer.Hold, "web")
	equal(t, "the held request's error", <-answered, nil)
	c.Await(func() error {
		if conn, err := net.Dial("tcp", self.Env["DB"]); err == nil {
			return errors.Join(errors.New("the proxy still listens"), conn.Close())
		}
		return nil
	})
	equal(t, "the endpoints left", len(internalEndpoints(c)), 0)
}

func TestAnInstanceIsNotSpawnedWhileItsProxyCannotListen(t *testing.T) {
	c, _ := oneMachine(t)
	web, db := callerAndCallee(c, 1)
	c.Apply(web, db)
	address := toldTo(t, c, c.Settled("web", 1)[0]).Env["DB"]
	c.Run("scale", "web", "0")
	var squatter net.Listener
	c.Await(func() (err error) {
		squatter, err = net.Listen("tcp", address)
		return err
	})
	defer squatter.Close()
	c.Run("scale", "web", "1", "--detach")
	c.AwaitInstance("web", func(i cluster.Instance) bool { return i.State == "crashed" })
	c.Run("status", "web").Says("the cell's proxy cannot listen on " + address + ": another program has that port")
	_ = squatter.Close()
	c.Run("restart", "web")
}

func TestPrivateAddressesAndTCPRoutesOutlastAnUpgrade(t *testing.T) {
	c := empty(t)
	c.Release(1)
	c.Server()
	cell, front := c.Cell("only"), c.Router("front")
	host, _, _ := net.SplitHostPort(front.HTTP)
	public := net.JoinHostPort(host, "5000")
	squatter, err := net.Listen("tcp", public)
	if err != nil {
		t.Fatal(err)
	}
	defer squatter.Close()

	web, db := callerAndCallee(c, 2)
	routed := db
	routed.Routes = []string{"tcp://:5000"}
	c.Apply(web, routed).Says("tcp://:5000")
	c.Run("status", "db").Says("router front has yet to listen on tcp://:5000: another program has that port")
	_ = squatter.Close()
	c.Await(func() error {
		if status := c.Run("status", "db").Stdout(); strings.Contains(status, "yet to listen") {
			return errors.New(status)
		}
		return nil
	})
	rival := c.App("rival", 1)
	rival.Routes = routed.Routes
	c.Start("apply", "-f", c.Manifest(rival)).Exits(1).Says("belongs to db")

	env := toldTo(t, c, c.Settled("web", 1)[0]).Env
	loads := []*cluster.Load{
		c.LoadOn(env["DB"], db, cluster.Steady), c.LoadOn(env["DB"], db, hurried), c.LoadOn(public, db, cluster.Steady),
	}
	rawClean, long := rawLoad(t, env["RAW"]), mustTalk(t, env["RAW"])
	for release := 2; release <= 3; release++ {
		version := c.Release(release)
		cell.Upgrade(version)
		front.Upgrade(version)
		if _, err := cluster.Call[steer.Answer](c.TransportTo(public), http.MethodGet, db.URL("/"), nil); err != nil {
			t.Errorf("a new connection to the route, after the upgrade to %s: %v", version, err)
		}
	}
	if err := long.finish(); err != nil {
		t.Errorf("a connection from before the upgrades: %v", err)
	}
	for _, load := range loads {
		load.Clean()
	}
	rawClean(2)
	cell.Says("the replaced belay has finished")

	c.Apply(db)
	if conn, err := net.Dial("tcp", public); err == nil {
		_ = conn.Close()
		t.Error("the router listens on a route that has gone")
	}
}
