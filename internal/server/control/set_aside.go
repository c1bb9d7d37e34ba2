package control

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/state"
)

// This file keeps a bug in one app's rules from the other apps. An app whose rules panic, or never come to rest, is
// set aside: its instances and routes stay as they are, and its rules are tried again now and then.

const (
	// The rules loop only over their input, so they are endless only if each pass gives cause for another.
	// In one commit an app may have this many passes that write, and passesPerSlot more for each slot.
	maxPasses     = 200
	passesPerSlot = 8
)

var errEndless = errors.New("a bug in belay keeps its rules from coming to rest")

// aside is what the writer remembers of an app that it has set aside.
type aside struct {
	retryAt time.Time
	cause   string
	// reports are the cells' last that could not be taken in, by instance. No cell sends those again.
	reports map[string]Observation
}

// isolate runs some of an app's rules. If they panic, it takes their writes back and sets the app aside.
func (c *Controller) isolate(tx *state.Tx, app string, rules func()) (ok bool) {
	err := try(tx, rules)
	if err != nil {
		c.setAside(tx, app, err)
	}
	return err == nil
}

// try turns a panic into an error, and takes the writes back.
func try(tx *state.Tx, rules func()) error {
	return tx.Try(true, func(*state.Tx) error {
		rules()
		return nil
	})
}

// reconcileTaskIsolated fails a task whose rules panic.
func (c *Controller) reconcileTaskIsolated(tx *state.Tx, id string) {
	err := try(tx, func() { c.reconcileTask(tx, id) })
	if err != nil {
		c.log.Error("a task is given up, which is a bug in belay", "task", id, "error", err)
		apps.FailTask(tx, tx.Task(id), "a bug in belay stopped it; the server's log has the details")
	}
}

// advanceIsolated moves an operation on. A drain has many apps, so after a panic each is tried alone, to find whose it
// was.
func (c *Controller) advanceIsolated(tx *state.Tx, w workload.World, op *model.Operation) {
	if try(tx, func() { c.advance(tx, w, op) }) == nil {
		return
	}
	for _, name := range op.Apps {
		c.isolate(tx, name, func() { workload.Advance(w, op, []string{name}) })
	}
	op = tx.Operation(op.Id)
	if op.Running() {
		c.advance(tx, w, op)
	}
}

// reconcileAppIsolated is one pass of an app's rules, unless it is set aside.
func (c *Controller) reconcileAppIsolated(tx *state.Tx, name string) {
	if a := c.queue.aside[name]; a != nil && tx.Now.Before(a.retryAt) {
		return
	}
	written := len(tx.Journal())
	c.isolate(tx, name, func() {
		c.clearSetAside(tx, name)
		c.reconcileApp(tx, name)
	})
	if len(tx.Journal()) == written {
		return
	}
	c.queue.passes[name]++
	passes := c.queue.passes[name]
	if passes <= maxPasses {
		return
	}
	slots := max(len(slices.Collect(tx.Slots(name))), int(tx.App(name).GetInstances()))
	if passes > maxPasses+passesPerSlot*slots {
		c.setAside(tx, name, errEndless)
	}
}

// setAside stores why an app is not reconciled, and fails its operations, which could not end.
func (c *Controller) setAside(tx *state.Tx, name string, err error) {
	a := c.queue.aside[name]
	if a == nil {
		a = &aside{reports: map[string]Observation{}}
		c.queue.aside[name] = a
	}
	cause, _, _ := strings.Cut(err.Error(), "\n")
	known := a.cause == cause
	a.cause = cause
	a.retryAt = tx.Now.Add(workload.SetAsideRetry)
	c.queue.wakeAt(name, a.retryAt)
	app := proto.CloneOf(tx.App(name))
	if app == nil {
		return
	}
	app.SetAside = cause
	tx.Put(app)
	if !known {
		c.log.Error("an app is set aside, which is a bug in belay", "app", name, "error", err)
		tx.Emit(&model.Event{Type: "app.set_aside", App: name, Message: cause})
	}
	for _, op := range slices.Collect(tx.OperationsOf(name)) {
		if op.Running() {
			c.Operations.Abort(tx, op, model.OperationState_OPERATION_STATE_FAILED, workload.SetAsideMessage(app))
		}
	}
}

// observeIsolated takes in a report on an instance, or keeps it until the app's rules work again.
func (c *Controller) observeIsolated(tx *state.Tx, w workload.World, o Observation) {
	if !c.isolate(tx, o.App, func() { observeInstance(tx, w, o) }) {
		c.queue.aside[o.App].reports[o.Report.Instance] = o
	} else if a := c.queue.aside[o.App]; a != nil {
		delete(a.reports, o.Report.Instance)
	}
}

// clearSetAside ends an app's time aside, and takes in the reports that have waited.
func (c *Controller) clearSetAside(tx *state.Tx, name string) {
	if app := tx.App(name); app.GetSetAside() != "" {
		app = proto.CloneOf(app)
		app.SetAside = ""
		tx.Put(app)
	}
	if a := c.queue.aside[name]; a != nil {
		for _, instance := range slices.Sorted(maps.Keys(a.reports)) {
			observeInstance(tx, c.World(tx), a.reports[instance])
		}
	}
}

// pruneRecovered ends a commit. It forgets the apps that came back in it, and stayed.
func (c *Controller) pruneRecovered(tx *state.Tx) {
	maps.DeleteFunc(c.queue.aside, func(name string, _ *aside) bool { return tx.App(name).GetSetAside() == "" })
}
