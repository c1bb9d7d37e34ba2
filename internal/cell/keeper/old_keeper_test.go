package keeper

import (
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

func TestANewStopTimeoutCountsUnderAKeeperThatKnowsNoPolicy(t *testing.T) {
	const short, long = 200 * time.Millisecond, time.Hour
	for name, c := range map[string]struct {
		// A launch with a signal gets a relay.
		signal   syscall.Signal
		from, to time.Duration
		// finish is how long the process takes to stop.
		finish string
		killed bool
	}{
		"shorter":              {0, long, short, "600", true},
		"shorter with a relay": {syscall.SIGTERM, long, short, "600", true},
		"longer with a relay":  {syscall.SIGTERM, short, long, "1", false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			client, err := Connect(t.Context(), dir, slog.New(slog.DiscardHandler))
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			line := "trap 'sleep " + c.finish + "; exit 7' TERM; touch begun; sleep 600 & wait"
			launch := Launch{Command: process.Command{
				Setting: process.Setting{Dir: dir, Env: []string{"PATH=" + os.Getenv("PATH")}},
				Path:    "/bin/sh",
				Args:    []string{"sh", "-c", line},
			}}
			launch.Source = logs.Source{App: "web", Instance: "a"}
			launch.StopTimeout = c.from
			if c.signal != 0 {
				launch.StopSignal = c.signal
				launch = withRelay(launch, client.Binary())
				launch.StopSignal = 0 // As an older keeper reads it.
			}
			if _, err := client.Start(t.Context(), launch); err != nil {
				t.Fatal(err)
			}
			eventually(t, func() bool {
				_, err := os.Stat(filepath.Join(dir, "begun"))
				return err == nil
			})

			client.mu.Lock()
			client.connection.Load().version = 2
			client.mu.Unlock()
			if !client.stopForOldKeeper("a", c.signal, c.to) {
				client.submit("a", request{Stop: "a"}) // An older keeper reads no more of the request.
			}
			var record Record
			eventually(t, func() bool {
				record, _ = client.Watch("a")
				return record.Ended
			})
			if record.Killed != c.killed || record.StopTimeout != c.to || (record.Exit.Code == 7) == c.killed {
				t.Errorf("it ended as %+v, with %v", record, record.Exit)
			}
		})
	}
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting")
		}
	}
}
