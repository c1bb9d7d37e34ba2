// Package control turns commands, reports and the passing of time into commits. The rules are in the pure
// packages; this one gathers what they need, stores what they plan, and knows when to ask them again.
//
// Everything here runs on the writer's goroutine, in the commit that gave cause for it, and touches only
// the apps that changed or whose timer fired. What it keeps in memory is either derived from the state or
// heard from cells and routers, and starts afresh whenever the state is loaded.
//
// It knows no protocol and no database.
package control

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Controller is a server's commands and its reconciler.
type Controller struct {
	Writer     *state.Writer
	Machines   *machines.Registry
	Operations operations.Tracker

	log       *slog.Logger
	options   Options
	findings  atomic.Int64
	auditTook atomic.Int64

	// These belong to the writer's goroutine.
	agenda agenda
	audit  audit
}

// Options say how a controller treats its guest, and where its IDs come from.
type Options struct {
	// Guest may be nil if there never was one.
	Guest Guest
	// GuestUnrouteDelay is how long the guest's own routers, which cannot confirm, get to drop an instance.
	GuestUnrouteDelay time.Duration
	// NewID names instances and tasks' runs, and must never repeat itself. With nil the names are random.
	NewID func() string
}

// New makes the controller of a writer that does not run yet.
func New(writer *state.Writer, log *slog.Logger, options Options) *Controller {
	if options.NewID == nil {
		options.NewID = newID
	}
	c := &Controller{Writer: writer, log: log, options: options}
	c.Machines = machines.NewRegistry(writer, &c.Operations)
	c.Reset()
	return c
}

// Run writes until ctx ends.
func (c *Controller) Run(ctx context.Context) { c.Writer.Run(ctx, c) }

// Reset implements state.Reconciler.
func (c *Controller) Reset() {
	c.agenda, c.audit = newAgenda(), audit{}
	c.Operations.Reset(c.Writer.Snapshot().Head.EventSeq)
	c.Machines.Reset()
	if guest := c.options.Guest; guest != nil {
		guest.Reset()
	}
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

func (c *Controller) world(tx *state.Tx) lifecycle.World {
	w := c.worldAt(tx.Snapshot, tx.Now)
	w.Seq, w.NewID = tx.Seq(), c.options.NewID
	w.HeardSince = c.Machines.ReportedSince
	return w
}

func (c *Controller) worldAt(s *state.Snapshot, now time.Time) lifecycle.World {
	return lifecycle.World{
		Now:        now,
		Cell:       s.Cell,
		Spec:       func(app string, revision int32) *model.Spec { return s.Revision(app, revision).GetSpec() },
		Routers:    c.Machines.Routers(),
		Strays:     s.Strays(),
		MayHaveRun: s.InheritedID,
		GuestDelay: c.options.GuestUnrouteDelay,
		TasksOn: func(cell string) (ids []string) {
			for run := range s.RunsOn(cell) {
				ids = append(ids, run.Task)
			}
			return ids
		},
	}
}

func withSlots(s *state.Snapshot, app *model.App) lifecycle.App {
	return lifecycle.App{App: app, Slots: slices.Collect(s.Slots(app.Name))}
}

// Waiting says what an app is waiting for and why. Any goroutine may call it.
func (c *Controller) Waiting(s *state.Snapshot, app *model.App) []string {
	return slices.Concat(c.waiting(s, app), c.Machines.Routers().Unbound(app, slices.Collect(s.EndpointsOf(app.Name))))
}

func (c *Controller) waiting(s *state.Snapshot, app *model.App) []string {
	if app.SetAside != "" {
		return []string{asideSentence(app)}
	}
	var waiting []string
	if w := c.worldAt(s, time.Time{}); app.Stateful {
		waiting = members.Waiting(members.World{World: w}, withMembers(s, app))
	} else {
		waiting = lifecycle.Waiting(w, withSlots(s, app), slices.Collect(c.guestSlots(s, app))...)
	}
	waiting = append(awaitedTasks(s, app), waiting...)
	if len(waiting) > 0 {
		return waiting
	}
	for op := range s.OperationsOf(app.Name) {
		if op.Running() {
			return op.Waiting
		}
	}
	return nil
}
