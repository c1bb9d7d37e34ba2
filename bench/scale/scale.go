// Package scale measures a real server, on its real store, under simulated cells and routers that call its API.
package scale

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/bench/rig"
)

const (
	perCell = 250
	// patience ends a measurement that has got stuck.
	patience = 30 * time.Minute
)

type options struct {
	perApp, routers int
	watch           time.Duration
	database        string
	skip            []string
}

// Part adds its flags, and returns what runs it.
func Part(flags *flag.FlagSet) func(context.Context, rig.Rig) error {
	var o options
	sizes := flags.String("scale", "25000,250000", "scale: the counts of instances, each measured in a new cluster with a cell for every 250")
	skip := flags.String("scale-skip", "", "scale: the steps to leave out, of idle, handover, loss, churn and restart")
	flags.IntVar(&o.perApp, "scale-per-app", 10, "scale: the instances of each app")
	flags.IntVar(&o.routers, "scale-routers", 4, "scale: how many routers there are")
	flags.DurationVar(&o.watch, "scale-watch", 2*time.Minute, "scale: how long to watch the idle server; handovers go on for just over half as long")
	flags.StringVar(&o.database, "scale-db", "", "scale: the URL of an empty PostgreSQL database, for a single count (default: SQLite)")
	return func(ctx context.Context, r rig.Rig) error {
		// The simulated machines share the server's cores, so they spend memory to save time.
		defer debug.SetGCPercent(debug.SetGCPercent(400))
		o.skip = strings.Split(*skip, ",")
		for size := range strings.SplitSeq(*sizes, ",") {
			n, err := strconv.Atoi(size)
			if err != nil || o.perApp < 1 || o.routers < 1 || n < 10*perCell || n%o.perApp != 0 {
				return fmt.Errorf("%q is not a count of at least %d that apps of %d add up to, or there is no router", size, 10*perCell, o.perApp)
			}
			if err := measure(ctx, r, o, n); err != nil {
				return fmt.Errorf("%d instances: %w", n, err)
			}
		}
		return nil
	}
}

// trial is the measurement of one cluster.
type trial struct {
	rig.Rig
	options
	fleet
	server    *server
	instances int
	// alone is the time of a handover while the cluster was empty.
	alone time.Duration
	// lost is how many cells have been cut off.
	lost int
}

func measure(ctx context.Context, r rig.Rig, o options, instances int) error {
	t := &trial{Rig: r, options: o, instances: instances}
	r.Printf("\n%d instances of %d apps, %d cells, %d routers", instances, instances/o.perApp, instances/perCell, o.routers)
	t.server = &server{Rig: r, dir: filepath.Join(r.Dir, strconv.Itoa(instances)), database: o.database}
	defer os.RemoveAll(t.server.dir)
	if err := t.server.start(ctx); err != nil {
		return err
	}
	defer t.server.stop()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ctx, t.fail = context.WithCancelCause(ctx)
	defer t.running.Wait()
	defer t.fail(nil)
	var err error
	if t.config, t.admin, err = t.server.connect(); err != nil {
		return err
	}
	defer t.admin.Close()

	for _, step := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"empty", t.empty}, {"start", t.start}, {"idle", t.idle}, {"handover", t.handover}, {"loss", t.loss}, {"churn", t.churn}, {"restart", t.restart},
	} {
		if slices.Contains(o.skip, step.name) {
			continue
		}
		if err := errors.Join(step.run(ctx), context.Cause(ctx)); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return nil
}
