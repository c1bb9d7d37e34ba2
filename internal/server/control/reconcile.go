package control

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

// Reconcile implements state.Reconciler.
func (c *Controller) Reconcile(tx *state.Tx) time.Time {
	c.followClock(tx)
	c.agenda.begin(tx)
	ticked := c.Machines.Tick(tx)
	if len(c.agenda.unheard) > 0 && c.Machines.AllReported(tx) {
		maps.Copy(c.agenda.due, c.agenda.unheard)
		clear(c.agenda.unheard)
	}
	routersMoved := c.Machines.RoutersChanged()
	if routersMoved {
		c.Machines.ClearChanged()
		c.Machines.Publish(tx.Snapshot)
		c.agenda.wakeForRouters()
	}
	if routersMoved || ticked {
		c.dropHolds(tx)
	}
	c.tendStrays(tx)
	touched := c.settle(tx)
	for stray := range tx.Strays() {
		touched.addStray(stray)
	}
	if c.Machines.RoutersChanged() {
		c.Machines.Publish(tx.Snapshot) // What a proxy carries has changed.
	}
	c.advanceOperations(tx, touched, routersMoved)
	if ticked {
		c.Operations.Prune(tx)
	}
	if ticked || len(c.audit.left) > 0 {
		c.auditSome(tx)
	}
	if c.audit.all {
		c.audit.all = false
		c.auditApps(tx, lookup.AppNames(tx.Snapshot))
	}
	c.forgetReturned(tx)
	if len(c.audit.left) > 0 {
		return tx.Now
	}
	return model.Earlier(c.Machines.NextTick(), c.agenda.wake)
}

// scope is what a commit has looked at.
type scope struct{ apps, cells set }

// addStray takes in the operations that may wait for a stray: those of its cell, and of the whole cluster.
func (s scope) addStray(stray *model.Stray) { s.cells[stray.Cell], s.cells[""] = true, true }

// settle reconciles and places until nothing more is due.
func (c *Controller) settle(tx *state.Tx) scope {
	touched := scope{apps: set{}, cells: set{}}
	for {
		c.catchUp(tx, touched)
		apps, tasks := c.agenda.takeDue()
		if len(apps) == 0 && len(tasks) == 0 {
			return touched
		}
		for _, name := range apps {
			touched.apps[name] = true
			c.reconcileGuarded(tx, name)
		}
		for _, id := range tasks {
			c.reconcileTaskGuarded(tx, id)
		}
		// The guest must see what reconciling has left before it is asked what wants a cell.
		c.catchUp(tx, touched)
		c.place(tx, apps, tasks)
	}
}

// catchUp shows the commit's new writes to the agenda and the guest, until neither writes any more.
func (c *Controller) catchUp(tx *state.Tx, touched scope) {
	for first := true; ; first = false {
		changes := c.agenda.unread(tx)
		if len(changes) == 0 && !first {
			return
		}
		for _, change := range changes {
			c.agenda.note(tx, change)
			if app, _, ok := c.SlotOf(change); ok {
				c.agenda.changed(app)
			}
			if run, _ := state.Records[*model.Run](change); run != nil {
				touched.cells[run.Cell] = true
			}
			if stray, _ := state.Records[*model.Stray](change); stray != nil {
				touched.addStray(stray)
			}
			if change.Kind == state.KindTask {
				followTask(tx, change)
			}
		}
		c.followReferences(tx, changes)
		if guest := c.options.Guest; guest != nil {
			guest.Reconcile(tx, changes, c.Machines.UpSince())
		}
	}
}

func (c *Controller) reconcileApp(tx *state.Tx, name string) {
	app := tx.App(name)
	if app == nil {
		delete(c.agenda.watches, name)
		return
	}
	if app.ReleasePending() {
		c.reconcileRelease(tx, app)
		app = tx.App(name)
	}
	result := workload.Of(app).Reconcile(c.world(tx), c.agenda.watches[name].Timers)
	store(tx, app, result.Plan)
	for _, other := range result.Wake {
		c.agenda.due[other] = true
	}
	c.agenda.await(name, slices.Values(result.Await))
	result.Watch.Wake = model.Earlier(result.Watch.Wake, c.reconcileJobs(tx, tx.App(name)))
	c.agenda.watch(name, result.Watch)

	if workload.Gone(tx.Snapshot, app) {
		for _, revision := range slices.Collect(tx.Revisions(name)) {
			tx.Delete(revision)
		}
		for _, part := range workload.Of(app).Parts(tx.Snapshot) {
			c.markDeleted(tx, part)
		}
		tx.Delete(app)
		tx.Emit(&model.Event{Type: "app.deleted", App: name})
	}
}

// store carries a plan out.
func store(tx *state.Tx, app *model.App, plan lifecycle.Plan) {
	for _, volume := range plan.Volumes {
		putVolume(tx, volume)
	}
	for _, endpoint := range plan.NewEndpoints {
		putEndpoint(tx, endpoint)
	}
	for _, slot := range plan.Slots {
		putSlot(tx, slot)
	}
	for _, hold := range plan.Holds {
		tx.Put(hold)
	}
	if plan.App != nil {
		tx.Put(plan.App)
		if plan.App.GoodRevision != app.GoodRevision {
			revision := proto.CloneOf(tx.Revision(app.Name, plan.App.GoodRevision))
			revision.Proven, revision.Failure = true, nil
			tx.Put(revision)
			tx.Emit(&model.Event{Type: "revision.proven", App: app.Name, Revision: revision.Number})
		}
	}
	if crash := plan.Failure; crash != nil && tx.Revision(app.Name, crash.Revision).Failure == nil {
		recordFailure(tx, app.Name, rollout.FailureOf(tx.Snapshot, tx.App(app.Name), crash))
	}
	for _, endpoint := range plan.OldEndpoints {
		removeEndpoint(tx, endpoint)
	}
}

func putSlot(tx *state.Tx, slot *model.Slot) {
	before := tx.Slot(slot.App, slot.Index)
	lifecycle.UpdateVersions(before, slot, tx.Now)
	for _, event := range lifecycle.Events(before, slot) {
		// The event says of the instance's readiness what a listing would.
		event.Instance.Ready = model.KnownReady(event.Instance.Ready, event.Instance.Role, tx.Cell(event.Cell))
		tx.Emit(event)
	}
	if slot.Member != nil {
		for _, event := range members.Events(before, slot) {
			tx.Emit(event)
		}
	}
	if lifecycle.Empty(slot) {
		tx.Delete(slot)
	} else {
		tx.Put(slot)
	}
}

func (c *Controller) dropHolds(tx *state.Tx) {
	routers := c.Machines.Routers()
	for _, hold := range slices.Collect(tx.PortHolds()) {
		if !lifecycle.PortsHeld(hold, routers, tx.Now) {
			tx.Delete(hold)
		}
	}
}
