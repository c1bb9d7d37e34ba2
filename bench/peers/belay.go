package peers

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/belay-run/belay/bench/rig"
)

// routerAddress is where every subject's router listens. A sandbox has all ports to itself.
const routerAddress = "127.0.0.1:8080"

func hostOf(app string) string { return app + ".localhost" }

// belay is a `belay up` with its default settings.
type belay struct{ binary, data string }

func startBelay(ctx context.Context, t trial) (belay, error) {
	b := belay{t.Belay, filepath.Join(t.Dir, "data")}
	_, err := rig.Rig{Belay: t.Belay}.Start(ctx, logName, "up", "--data-dir", b.data, "--http", routerAddress)
	return b, err
}

// submit returns once the router has confirmed every instance.
func (b belay) submit(ctx context.Context, app string, n int, command []string) error {
	run := exec.CommandContext(ctx, b.binary, append([]string{
		"run", app, "--route", hostOf(app), "-n", strconv.Itoa(n), "--timeout", "1m", "--",
	}, command...)...)
	run.Env = append(os.Environ(), "BELAY_CONFIG="+filepath.Join(b.data, "client.yaml"))
	if said, err := run.CombinedOutput(); err != nil {
		return fmt.Errorf("belay run: %w: %s", err, said)
	}
	return nil
}
