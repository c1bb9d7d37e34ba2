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
	"github.com/belay-run/belay/internal/server/state"
)

// This file keeps a bug in one app's rules from the other apps. An app whose rules panic, or never come to rest, is
// set aside: its instances and routes stay as they are, and its rules are tried again now and then.

const (

	// The rules have no loops but over their input, so they are endless only if each pass gives cause for another.
	// In one commit an app may have this many passes that write, and passesPerSlot more for each slot.
	mostPasses    = 200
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

// isAside reports whether an app's rules are not to run now.
func (c *Controller) isAside(tx *state.Tx, app string) bool {
	a := c.agenda.aside[app]
	return a != nil && tx.Now.Before(a.retryAt)
}

// guard runs some of an app's rules. If they panic, it takes their writes back and sets the app aside.
func (c *Controller) guard(tx *state.Tx, app string, rules func()) (ok bool) {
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

// reconcileTaskGuarded fails a task whose rules panic.
func (c *Controller) reconcileTaskGuarded(tx *state.Tx, id string) {
	err := try(tx, func() { c.reconcileTask(tx, id) })
	if err != nil {
		c.log.Error("a task is given up, which is a bug in belay", "task", id, "error", err)
		failTask(tx, tx.Task(id), "a bug in belay stopped it; the server's log has the details")
	}
}

// advanceGuarded moves an operation on. A drain has many apps, so after a panic each is tried alone, to find whose it
// was.
func (c *Controller) advanceGuarded(tx *state.Tx, w workload.World, op *model.Operation) {
	if try(tx, func() { c.advance(tx, w, op) }) == nil {
		return
	}
	for _, name := range op.Apps {
		c.guard(tx, name, func() { workload.Advance(w, op, []string{name}) })
	}
	op = tx.Operation(op.Id)
	if op.Running() {
		c.advance(tx, w, op)
	}
}

// reconcileGuarded is one pass of an app's rules, unless it is set aside.
func (c *Controller) reconcileGuarded(tx *state.Tx, name string) {
	if c.isAside(tx, name) {
		return
	}
	written := len(tx.Journal())
	c.guard(tx, name, func() {
		c.bringBack(tx, name)
		c.reconcileApp(tx, name)
	})
	if len(tx.Journal()) == written {
		return
	}
	c.agenda.passes[name]++
	passes := c.agenda.passes[name]
	if passes <= mostPasses {
		return
	}
	slots := max(len(slices.Collect(tx.Slots(name))), int(tx.App(name).GetInstances()))
	if passes > mostPasses+passesPerSlot*slots {
		c.setAside(tx, name, errEndless)
	}
}

// setAside stores why an app is not reconciled, and fails its operations, which could not end.
func (c *Controller) setAside(tx *state.Tx, name string, err error) {
	a := c.agenda.aside[name]
	if a == nil {
		a = &aside{reports: map[string]Observation{}}
		c.agenda.aside[name] = a
	}
	cause, _, _ := strings.Cut(err.Error(), "\n")
	known := a.cause == cause
	a.cause, a.retryAt = cause, tx.Now.Add(workload.SetAsideRetry)
	c.agenda.wakeAt(name, a.retryAt)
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
			op = proto.CloneOf(op)
			op.Error = workload.SetAsideMessage(app)
			c.Operations.Supersede(tx, []*model.Operation{op}, "")
		}
	}
}

// observeGuarded takes in a report on an instance, or keeps it until the app's rules work again.
func (c *Controller) observeGuarded(tx *state.Tx, w workload.World, o Observation) {
	if !c.guard(tx, o.App, func() { observeInstance(tx, w, o) }) {
		c.agenda.aside[o.App].reports[o.Report.Instance] = o
	} else if a := c.agenda.aside[o.App]; a != nil {
		delete(a.reports, o.Report.Instance)
	}
}

// bringBack ends an app's time aside, and takes in the reports that have waited.
func (c *Controller) bringBack(tx *state.Tx, name string) {
	if app := tx.App(name); app.GetSetAside() != "" {
		app = proto.CloneOf(app)
		app.SetAside = ""
		tx.Put(app)
	}
	if a := c.agenda.aside[name]; a != nil {
		for _, instance := range slices.Sorted(maps.Keys(a.reports)) {
			observeInstance(tx, c.world(tx), a.reports[instance])
		}
	}
}

// forgetReturned ends a commit. It forgets the apps that came back in it, and stayed.
func (c *Controller) forgetReturned(tx *state.Tx) {
	maps.DeleteFunc(c.agenda.aside, func(name string, _ *aside) bool { return tx.App(name).GetSetAside() == "" })
}
