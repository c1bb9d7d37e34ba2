package e2e

import (
	"bytes"
	"database/sql"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/cluster"
)

func TestTheFirstRunPrintsAURLThatAnswers(t *testing.T) {
	c := empty(t)
	// Only the ports differ from the defaults, which another belay on this machine may have.
	up := c.Start("up", "examples/hello/app.yaml", "--api", "127.0.0.1:0", "--http", "127.0.0.1:0")
	var url string
	c.Await(func() error {
		url = regexp.MustCompile(`http://localhost:\d+\S*`).FindString(up.Stdout())
		if url == "" {
			return fmt.Errorf("no URL yet: %s", up)
		}
		return nil
	})

	response := send(t, &http.Transport{DisableKeepAlives: true}, url, http.Header{}) //nolint:bodyclose // send does.
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK || !bytes.HasPrefix(body, []byte("Hello from hello/")) {
		t.Errorf("GET %s: status %d, %q, %v", url, response.StatusCode, body, err)
	}
	// Commands find it in the default data folder, with nothing set.
	c.Run("restart", "hello").Says("0 failed")
}

func TestInstancesOutliveUpAndAreAdopted(t *testing.T) {
	c, up := oneMachine(t)
	web := c.App("web", 2)
	c.Apply(web)
	before := c.Settled("web", 2)

	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		up.Stop(signal)
		equal(t, "the processes that run after "+signal.String(),
			slices.DeleteFunc(pids(before...), func(pid int) bool { return !cluster.Alive(pid) }), pids(before...))
		up.Start()
		load := up.Load(web)
		servedBy(t, load, before...)
		load.Clean()
		equal(t, "the instances after "+signal.String(), c.PS("web"), before)
		undisturbed(t, c, before...)
	}

	// The router that was killed holds up no handover.
	load := up.Load(web)
	c.Run("restart", "web")
	unroutedBeforeSignal(t, c, before...)
	load.Clean()
	if slices.ContainsFunc(c.Events(), func(e cluster.Event) bool { return e.Type == "router.lost" }) {
		t.Error("the restart waited until the dead router was lost")
	}
}

func TestCtrlCStopsInstancesAndTheyStartAgainWithoutACrash(t *testing.T) {
	c := empty(t)
	web := c.App("web", 2)
	up := c.Up(c.Manifest(web))
	up.Says("http://web.test")
	before := c.Settled("web", 2)

	up.Stop(syscall.SIGINT)
	for _, instance := range before {
		if cluster.Alive(instance.PID) || len(c.Journal().Of(instance.ID, journal.Exiting)) == 0 {
			t.Errorf("%+v was not stopped by SIGTERM before belay exited", instance)
		}
	}

	up.Start()
	up.Says("http://web.test")
	up.Get(web.URL("/"))
	for _, instance := range c.Settled("web", 2) {
		if ids(before...)[instance.ID] || instance.Crashes != 0 || instance.Revision != 1 {
			t.Errorf("%+v is not a new instance of revision 1 with no crash", instance)
		}
	}
	equal(t, "the last crash", c.Status("web").LastCrash, cluster.Crash{})
}

func occupy(t *testing.T, address string) string {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func TestATakenPortGetsAClearError(t *testing.T) {
	c := empty(t)
	ip := c.NewIP()
	taken := occupy(t, ip+":0")
	for _, flag := range []string{"--api", "--http"} {
		c.Start("up", "--api", ip+":0", "--http", ip+":0", flag, taken).Exits(1).Says(taken, "already in use", flag)
	}
}

func TestAnInstanceIsGivenAnotherPortIfItsOwnIsTaken(t *testing.T) {
	c := empty(t)
	up := c.Up("--ports", "21000-21005")
	for port := 21000; port < 21004; port++ {
		occupy(t, net.JoinHostPort(up.IP, strconv.Itoa(port)))
	}
	c.Apply(c.App("web", 2))
	var addresses []string
	for _, instance := range c.Settled("web", 2) {
		equal(t, "crashes", instance.Crashes, 0)
		addresses = append(addresses, instance.Address)
	}
	slices.Sort(addresses)
	equal(t, "the addresses", addresses, []string{up.IP + ":21004", up.IP + ":21005"})
}

func TestAMissingExecutableGetsAClearError(t *testing.T) {
	c, _ := oneMachine(t)
	c.Start("run", "bare", "--", "no-such-program").Exits(1).Says("no-such-program", "PATH")
	missing := filepath.Join(c.Dir, "server")
	c.Start("run", "path", "--", missing).Exits(1).Says(missing, "does not exist")
	c.Run("status", "path").Says(missing)
}

func TestASecondProcessOnADataFolderIsRefused(t *testing.T) {
	c, up := oneMachine(t)
	web := c.App("web", 1)
	c.Apply(web)
	before := c.Settled("web", 1)

	for _, kind := range []string{"up", "server", "cell"} {
		c.Start(kind, "--data-dir", up.Dir).Exits(1).Says(up.Dir, "in use", fmt.Sprint("PID ", up.PID()), "--data-dir")
	}
	undisturbed(t, c, before...)
	up.Get(web.URL("/"))
}

func TestAStoreFromANewerVersionIsRefusedUntouched(t *testing.T) {
	c := empty(t)
	server := c.Server()
	c.Run("run", "kept", "-n", "0", "--", "true")
	server.Stop(syscall.SIGTERM)
	store := filepath.Join(server.Dir, "state.db")
	edit := func(statement string) {
		db, err := sql.Open("sqlite", store)
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		if _, err := db.ExecContext(t.Context(), statement); err != nil {
			t.Fatal(err)
		}
	}
	read := func() []byte {
		content, err := os.ReadFile(store)
		if err != nil {
			t.Fatal(err)
		}
		return content
	}

	edit("INSERT INTO migrations (version_id, is_applied) VALUES (9999, 1)")
	before := read()
	c.Start(server.Args()...).Exits(1).Says(store, "9999", "newer belay")
	if !bytes.Equal(read(), before) {
		t.Error("the store has changed")
	}

	edit("DELETE FROM migrations WHERE version_id = 9999")
	server.Start()
	c.Run("status", "kept")
}
