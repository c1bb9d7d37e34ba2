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
	"time"

	"github.com/belay-run/belay/bench/rig"
)

// patience ends a measurement that has got stuck.
const patience = time.Hour

// Part adds its flags, and returns what runs it.
func Part(flags *flag.FlagSet) func(context.Context, rig.Rig) error {
	o := newOptions(flags)
	return func(ctx context.Context, r rig.Rig) error {
		// The simulated machines share the server's cores, so they spend memory to save time.
		defer debug.SetGCPercent(debug.SetGCPercent(400))
		if i := slices.IndexFunc(o.sizes, func(n int) bool { return n%o.perApp != 0 }); i >= 0 {
			return fmt.Errorf("apps of %d instances do not add up to %d", o.perApp, o.sizes[i])
		}
		for _, n := range o.sizes {
			if err := measure(ctx, r, *o, n); err != nil {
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
	// wanted counts the instances that the steps so far have called for.
	wanted int
	// lost are the cells that have been cut off.
	lost []*cell
}

func measure(ctx context.Context, r rig.Rig, o options, instances int) (err error) {
	t := &trial{Rig: r, options: o, instances: instances}
	r.Printf("\n%d instances of %d apps, %d cells, %d routers",
		instances, instances/o.perApp, instances/perCell, o.routers)
	t.server = &server{Rig: r, dir: filepath.Join(r.Dir, strconv.Itoa(instances))}
	if o.postgres {
		t.server.database, err = rig.StartPostgres(ctx)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, t.server.database.Stop(ctx)) }()
	}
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
	t.config, t.admin, err = t.server.connect()
	if err != nil {
		return err
	}
	defer t.admin.Close()

	for _, step := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"empty", t.empty}, {"start", t.start}, {"idle", t.idle}, {"handover", t.handover}, {"loss", t.loss}, {"churn",
			t.churn}, {"restart", t.restart},
	} {
		if slices.Contains(o.skip, step.name) {
			continue
		}
		if err := errors.Join(step.run(ctx), context.Cause(ctx)); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		if err := t.check(ctx); err != nil {
			return fmt.Errorf("after %s: %w", step.name, err)
		}
	}
	return nil
}

// check fails if the server bought its speed with a mistake: work that it missed, or a live cell given up.
func (t *trial) check(ctx context.Context) error {
	findings, err := t.server.metric(ctx, "belay_audit_findings_total")
	if err != nil {
		return err
	}
	if findings > 0 {
		return fmt.Errorf("the audit had to make %.0f changes", findings)
	}
	// A live cell that was given up is back at its next report, but the replacements have been assigned by then.
	if assigned := t.assigned.get(); assigned != t.wanted {
		return fmt.Errorf("the cells have been given %d instances, where %d were called for", assigned, t.wanted)
	}
	return nil
}
