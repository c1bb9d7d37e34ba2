package cell

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/files"
	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

// desiredState is what the server wants of an instance. It is zero until the first message.
type desiredState struct {
	// assignment is nil if the server, at position, does not have the instance.
	assignment *apiv1.Assignment
	spec       *model.Spec
	secrets    map[string][]byte
	position   *apiv1.Position
	// roster is the last that has come for a member's app.
	roster *apiv1.Roster
}

func (d desiredState) unassigned() bool { return d.position != nil && d.assignment == nil }

func (d desiredState) wanted() bool { return d.assignment != nil && !d.assignment.GetReleased() }

// allowsStop reports whether an instance must be stopped. If it is missing from another history, or from an earlier
// point of its own, the store may only have lost commits. The cell then reports it, and the server decides.
func (d desiredState) allowsStop(state savedState) bool {
	return d.assignment.GetReleased() ||
		d.unassigned() && d.position.GetHistory() == state.History && d.position.GetSeq() >= state.Seq
}

// watch follows the assignments, and calls assigned whenever it has taken in all of them.
func (a *agent) watch(ctx context.Context, assigned func()) error {
	return a.retry(ctx, a.logOutage, func(attempt context.Context) error {
		err := client.Follow(attempt, a.Client.Cells.WatchCell, a.filter.watchRequest(a.run),
			func(message *apiv1.WatchCellResponse) error {
				a.filter.follow(message)
				a.apply(ctx, message)
				if message.GetComplete() {
					assigned()
					if a.disconnected.Swap(false) {
						a.Log.Info("the cell has a server again")
					}
				}
				return nil
			})
		if err == nil {
			return connect.NewError(connect.CodeUnavailable, errors.New("the server ended the stream"))
		}
		return err
	})
}

// apply hands each part of a message to whatever acts on it. It never waits.
func (a *agent) apply(ctx context.Context, message *apiv1.WatchCellResponse) {
	a.mu.Lock()
	defer a.mu.Unlock()
	position := cmp.Or(message.GetPosition(), &apiv1.Position{})
	if message.GetProxy() {
		a.Proxy.Need()
	}
	listed := map[string]bool{}
	for _, assignment := range message.GetAssignments() {
		listed[assignment.GetId()] = true
		d := desiredState{
			assignment: assignment,
			secrets:    message.GetSecrets(),
			position:   position,
			roster:     rosterOf(message, assignment.GetApp()),
		}
		if at := int(assignment.GetSpec()); at >= 0 && at < len(message.GetSpecs()) {
			d.spec = message.GetSpecs()[at]
		}
		a.assign(ctx, d)
	}
	a.setRosters(message)
	a.volumes.Follow(message)
	for _, id := range message.GetRemoved() {
		if in := a.instances[id]; in != nil {
			in.setDesired(desiredState{position: position})
		}
	}
	if message.GetComplete() {
		for id, in := range a.instances {
			if !listed[id] {
				in.setDesired(desiredState{position: position})
			}
		}
		// A server that has just loaded may have taken a late report for a new one. One with another history may
		// not have the reports that the last server acknowledged.
		a.reports.repeatAll()
		if keys := message.GetInheritedTasks(); len(keys) > 0 {
			ran := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !a.tombstones.has(key) })
			a.reports.ran.Store(&apiv1.TasksRan{History: position.GetHistory(), Keys: ran})
			wait.Poke(a.reports.wake)
		}
	}
	for _, call := range message.GetCalls() {
		a.beginCall(ctx, call)
	}
}

func (a *agent) assign(ctx context.Context, d desiredState) {
	if in := a.instances[d.assignment.GetId()]; in != nil {
		in.setDesired(d)
		return
	}
	in := a.newInstance(logs.Source{
		App:      d.assignment.GetApp(),
		Index:    d.assignment.GetIndex(),
		Instance: d.assignment.GetId(),
	})
	if task := d.assignment.GetTask(); task != nil {
		in.countsFor = task.GetApp()
	}
	in.runner = in.newRunner(a.imageOf(d.spec) != nil, d.spec.GetProgram() != nil)
	in.setDesired(d)
	// These verdicts come at once, so that they are in the first report.
	switch {
	case d.assignment.GetSpawned():
		in.endUnspawned(apiv1.Condition_CONDITION_INTERRUPTED, "its cell has no trace of it")
	case a.tombstones.has(in.Instance):
		in.endUnspawned(apiv1.Condition_CONDITION_INTERRUPTED,
			"it has ended, and the store lost the commits that say how")
	case d.assignment.GetReleased():
		in.endUnspawned(apiv1.Condition_CONDITION_EXITED, errStoppedEarly.Error())
	case d.spec == nil || !files.SafeName(in.Instance) || !files.SafeName(in.App):
		in.endUnspawned(apiv1.Condition_CONDITION_EXITED, "this cell cannot read its assignment; upgrade the cell")
	default:
		a.workers.Go(func() { in.launch(ctx) })
		return
	}
	a.workers.Go(func() { in.cleanUp(ctx) })
}

// adopt takes up what the keeper has. Each channel is closed once an instance's state is ready to report.
func (a *agent) adopt(ctx context.Context) []<-chan struct{} {
	records := a.keeper.Records()
	kept := map[string]bool{}
	for _, record := range records {
		kept[record.Instance] = true
	}
	a.folder.sweep(kept, a.Log)
	for _, id := range listIDs(kept, a.folder.programs(), a.folder.hookStates()) {
		a.folder.forget(id, a.Log)
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	var known []<-chan struct{}
	for _, record := range records {
		in := a.newInstance(record.Source)
		known = append(known, in.known)
		state := in.restore(record)
		a.workers.Go(func() { in.adopt(ctx, record, state) })
	}
	return known
}

func rosterOf(message *apiv1.WatchCellResponse, app string) *apiv1.Roster {
	for _, roster := range message.GetRosters() {
		if roster.GetApp() == app {
			return roster
		}
	}
	return nil
}

// setRosters needs a.mu.
func (a *agent) setRosters(message *apiv1.WatchCellResponse) {
	if len(message.GetRosters()) == 0 {
		return
	}
	for _, in := range a.instances {
		if roster := rosterOf(message, in.App); roster != nil {
			d := in.getDesired()
			d.roster = roster
			in.setDesired(d)
		}
	}
}
