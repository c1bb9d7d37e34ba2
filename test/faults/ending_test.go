package faults

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/test/cluster"
)

// finish stops the writes, gives the cluster time to settle, stops the load and returns the whole history.
func (r *rig) finish() history {
	r.t.Helper()
	r.Await(func() error { // A run of a few faults may be over before the writers have gone round.
		if n := (history{writes: r.writers.recorded()}).acknowledged()[deploy]; n < 2*leastWrites {
			return fmt.Errorf("only %d deploys were acknowledged", n)
		}
		return nil
	})
	r.writers.stop()
	r.note("the writes have stopped")
	h := r.history
	// Running out of patience does not end the test here, so that the other checks still have their say.
	for deadline := time.Now().Add(cluster.Patience); ; {
		h.end = r.observe()
		if len(unsettled(h.end)) == 0 || time.Now().After(deadline) {
			break
		}
	}
	r.note("the cluster has had its time to settle")
	for _, l := range r.traffic {
		verdict := l.Stop()
		h.loads = append(h.loads, load{router: l.router, app: l.app, results: l.Results(), verdict: verdict})
	}
	h.journal, h.writes = r.Journal(), r.writers.recorded()

	// Events may still come, so the log and the watchers are all read up to the same one.
	last := r.awaitWrite(r.servers[0]).app
	r.awaitWatchers(last)
	upToLast := func(events []cluster.Event) []cluster.Event {
		if i := slices.IndexFunc(events, func(e cluster.Event) bool { return e.App == last }); i >= 0 {
			return events[:i+1]
		}
		return events
	}
	h.stored, h.end.apps = upToLast(r.Events()), cluster.Query[[]app](r.Cluster, "apps")
	h.watched = map[string][]cluster.Event{}
	for name, watcher := range r.watchers {
		h.watched[name] = upToLast(cluster.DecodeLines[cluster.Event](watcher))
	}
	return h
}

func (r *rig) observe() ending {
	r.t.Helper()
	e := ending{
		apps:      cluster.Query[[]app](r.Cluster, "apps"),
		instances: cluster.Query[[]cluster.Instance](r.Cluster, "ps"),
		machines: append(cluster.Query[[]machine](r.Cluster, "cells"),
			cluster.Query[[]machine](r.Cluster, "routers")...),
		running:   map[string]bool{},
		answering: map[string]map[string]bool{},
	}
	for _, a := range r.apps {
		for _, operation := range r.Status(a.Name).Operations {
			if operation.State == "running" {
				e.unfinished = append(e.unfinished, fmt.Sprintf("a %s of %s", operation.Kind, a.Name))
			}
		}
	}
	for _, cell := range r.cells {
		for _, id := range instancesOn(cell) {
			e.running[id] = true
		}
	}
	for _, router := range r.routers {
		e.answering[router.Name] = map[string]bool{}
	}
	for _, l := range r.traffic {
		for _, result := range l.Next(4 * mostInstances) {
			e.answering[l.router][result.Answer.Instance] = true
		}
	}
	return e
}

// instancesOn asks the kernel, and not belay, which instances have a process on a cell.
func instancesOn(cell *cluster.Daemon) (ids []string) {
	for _, pid := range cell.Processes() {
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)) // It may have just ended.
		for variable := range strings.SplitSeq(string(environment), "\x00") {
			if id, ok := strings.CutPrefix(variable, "BELAY_INSTANCE="); ok {
				ids = append(ids, id)
			}
		}
	}
	return ids
}
