package keeper

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == Command {
		os.Exit(Main(os.Args[2:]))
	}
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	m.Run()
}

// The JSON in this test is what a released agent sends and reads. It must never change.
func TestAKeeperSpeaksTheReleasedProtocol(t *testing.T) {
	dir := t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	l, _, err := openConnection(t.Context(), folder(dir))
	must(err)
	must(l.conn.SetDeadline(time.Now().Add(time.Minute)))
	if info, err := os.Stat(folder(dir).home()); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the socket's folder is %v: %v", info, err)
	}
	start := fmt.Sprintf(
		`{"start":{"app":"web","index":2,"instance":"a","stop_timeout":1000000000,"from_a_later_version":1,
		"command":{"dir":%q,"env":["CODE=3"],"path":"/bin/sh","args":["sh","-c","echo ran >>runs; exit $CODE"]}}}`, dir)
	_, err = fmt.Fprintln(l.conn, `{"a_later_request":{}}`, start, start, `{"stop":"unknown"}`)
	must(err)

	type record struct {
		Instance string `json:"instance"`
		Index    int    `json:"index"`
		Ended    bool   `json:"ended"`
		Leader   struct {
			PID int `json:"pid"`
		} `json:"leader"`
		Exit struct {
			Code int `json:"code"`
		} `json:"exit"`
	}
	var last record
	for !last.Ended {
		var e struct {
			Records []record `json:"records"`
		}
		must(l.events.Decode(&e))
		for _, last = range e.Records {
			if last.Instance != "a" || last.Index != 2 || last.Leader.PID == 0 || last.Ended && last.Exit.Code != 3 {
				t.Errorf("got %+v", last)
			}
		}
	}
	l.close(time.Minute)
	if l.keeper.Alive() {
		t.Fatal("the keeper stayed with no agent and no process")
	}

	// The next keeper has the exit, and does not spawn the ID again even once it is forgotten.
	c, err := Connect(t.Context(), dir, slog.New(slog.DiscardHandler))
	must(err)
	defer func() { must(c.Interrupt()) }()
	if records := c.Records(); len(records) != 1 || records[0].Exit == nil || records[0].Exit.Code != 3 {
		t.Errorf("the next keeper has %+v", records)
	}
	c.Forget("a")
	var again request
	must(json.Unmarshal([]byte(start), &again))
	if r, err := c.Start(t.Context(), *again.Start); err != nil || !r.Ended || r.Interrupted == "" {
		t.Errorf("a second start gave %+v, %v", r, err)
	}
	if runs, _ := os.ReadFile(filepath.Join(dir, "runs")); string(runs) != "ran\n" {
		t.Errorf("runs: %q", runs)
	}
}
