package control

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// Reconcile implements state.Reconciler.
func (c *Controller) Reconcile(tx *state.Tx) time.Time {
	c.agenda.begin(tx)
	ticked := c.tick(tx)
	routersMoved := c.agenda.routersMoved
	if routersMoved {
		c.agenda.routersMoved = false
		c.publishRouters(tx)
		c.agenda.wakeForRouters()
	}
	if routersMoved || ticked {
		c.dropHolds(tx)
	}
	c.advanceOperations(tx, c.settle(tx), routersMoved)
	if ticked {
		c.dropOldOperations(tx)
		c.auditSome(tx)
	}
	if c.audit.all {
		c.audit.all = false
		c.auditApps(tx, appNames(tx.Snapshot))
	}
	return earlier(c.contacts.nextTick, c.agenda.wake)
}

// settle reconciles and places until nothing more is due. It returns the apps that it looked at.
func (c *Controller) settle(tx *state.Tx) set {
	touched := set{}
	for c.agenda.catchUp(tx); len(c.agenda.due) > 0; c.agenda.catchUp(tx) {
		apps := c.agenda.takeDue()
		for _, name := range apps {
			touched[name] = true
			c.reconcileApp(tx, name)
		}
		c.place(tx, apps)
	}
	return touched
}

func (c *Controller) reconcileApp(tx *state.Tx, name string) {
	app := tx.App(name)
	if app == nil {
		delete(c.agenda.watches, name)
		return
	}
	plan, watch := lifecycle.Reconcile(c.world(tx), withSlots(tx.Snapshot, app), c.agenda.watches[name].Timers)
	c.agenda.watch(name, watch)
	store(tx, app, plan)

	if app.Deleted && len(slices.Collect(tx.Slots(name))) == 0 {
		for _, revision := range slices.Collect(tx.Revisions(name)) {
			tx.Delete(revision)
		}
		tx.Delete(app)
		tx.Emit(&model.Event{Type: "app.deleted", App: name})
	}
}

// store carries a plan out.
func store(tx *state.Tx, app *model.App, plan lifecycle.Plan) {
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
	if plan.Failure != nil {
		failRevision(tx, tx.App(app.Name), plan.Failure)
	}
}

func putSlot(tx *state.Tx, slot *model.Slot) {
	for _, event := range lifecycle.Events(tx.Slot(slot.App, slot.Index), slot) {
		tx.Emit(event)
	}
	if lifecycle.Empty(slot) {
		tx.Delete(slot)
	} else {
		tx.Put(slot)
	}
}

func (c *Controller) dropHolds(tx *state.Tx) {
	routers := *c.routers.Load()
	for _, hold := range slices.Collect(tx.PortHolds()) {
		if !lifecycle.Held(hold, routers, tx.Now) {
			tx.Delete(hold)
		}
	}
}
