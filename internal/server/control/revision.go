package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// keptRevisions is how many of an app's newest revisions are kept, beside any that are in use.
const keptRevisions = 20

// setRevision points app, which the caller has yet to store, at a revision with this spec. It reports
// whether that is another than before.
func setRevision(tx *state.Tx, app *model.App, spec *model.Spec) bool {
	present := tx.Revision(app.Name, app.Revision).GetSpec()
	// A release runs once for a revision, so another try takes another.
	if model.SameSettings(spec, present) && !app.Gate.GetFailed() {
		return false
	}
	// Applying the last good file again, to call off a deploy, must not restart what still runs it.
	for _, number := range []int32{app.GoodRevision, app.Gate.GetMeanwhile()} {
		if model.SameSettings(spec, tx.Revision(app.Name, number).GetSpec()) {
			app.Revision = number
			return true
		}
	}
	// Newer defaults wait for a change that restarts the instances anyway.
	for _, running := range []*model.Spec{tx.Revision(app.Name, app.GoodRevision).GetSpec(), present} {
		if kept := spec.Under(running.GetDefaults()); kept != spec && !model.NeedsRestart(running, kept) {
			spec = kept
		}
	}
	admitted := app.Admitted()
	app.LastRevision++
	app.Revision = app.LastRevision
	tx.Put(&model.Revision{
		App: app.Name, Number: app.Revision, Spec: spec, CreatedAt: timestamppb.New(tx.Now), Previous: app.GoodRevision,
	})
	tx.Emit(&model.Event{Type: "revision.created", App: app.Name, Revision: app.Revision})
	dropOldRevisions(tx, app, admitted)
	return true
}

// dropOldRevisions spares the revision that was admitted until now, which stays so if the new one gets a gate.
func dropOldRevisions(tx *state.Tx, app *model.App, admitted int32) {
	revisions := slices.Collect(tx.Revisions(app.Name))
	if len(revisions) <= keptRevisions {
		return
	}
	inUse := map[int32]bool{
		admitted:         true,
		app.GoodRevision: true,
		tx.Revision(app.Name, app.GoodRevision).GetPrevious(): true,
	}
	for _, number := range standby(tx.Snapshot, app) {
		inUse[number] = true
	}
	for slot := range tx.Slots(app.Name) {
		for _, instance := range slot.Instances() {
			inUse[instance.Revision] = true
		}
		inUse[slot.Member.GetRevision()] = true
	}
	for _, revision := range revisions[:len(revisions)-keptRevisions] {
		if !inUse[revision.Number] {
			tx.Delete(revision)
		}
	}
}

// beginRollout begins the operation that follows an app to its revision.
func (c *Controller) beginRollout(tx *state.Tx, app *model.App, kind model.OperationKind, rerouted bool) uint64 {
	c.Operations.Supersede(tx, operations.Running(tx.Snapshot, app.Name, operations.Deploy, operations.Rollback),
		fmt.Sprintf("a %s to revision %d", kind.Word(), app.Revision))
	return operations.Begin(tx, &model.Operation{Kind: kind, App: app.Name, Revision: app.Revision, Routed: rerouted})
}

// Rollback turns an app to a revision that it had, or with zero to the good one before its present one.
func (c *Controller) Rollback(ctx context.Context, name string, number int32) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		app, err := lookup.OwnApp(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		revision, err := RollbackTarget(tx.Snapshot, app, number)
		if err != nil {
			return 0, err
		}
		if revision.Gated {
			return 0, refusal.Conflict(
				"revision %d of %s has not been released, and a rollback runs no release; apply its manifest instead",
				revision.Number, name)
		}
		if err := checkSecrets(tx.Snapshot, fmt.Sprintf("revision %d of %s", revision.Number, name),
			revision.Spec); err != nil {
			return 0, err
		}
		revision = proto.CloneOf(revision)
		revision.Failure = nil // It gets another try.
		tx.Put(revision)
		before := tx.Revision(name, app.Revision).Spec
		app = proto.CloneOf(app)
		app.Revision = revision.Number
		dropGate(tx, app, fmt.Sprintf("a rollback to revision %d took its place", app.Revision))
		rerouted, err := reroute(tx, app)
		if err == nil {
			err = c.checkReferences(tx, name, before)
		}
		return c.beginRollout(tx, app, operations.Rollback, rerouted), err
	})
}

// RollbackTarget returns the revision that Rollback turns an app to.
func RollbackTarget(s *state.Snapshot, app *model.App, number int32) (*model.Revision, error) {
	name := app.Name
	if number == 0 {
		number = cmp.Or(app.GoodRevision, app.Gate.GetMeanwhile())
		if number == app.Revision {
			number = s.Revision(name, number).GetPrevious()
		}
		if untried := newestUntried(s, app, 0, app.Revision); number == 0 && untried != 0 {
			return nil, refusal.Conflict("%s has no good revision before revision %d: %s",
				name, app.Revision, untriedAdvice(name, untried))
		}
		if number == 0 {
			return nil, refusal.Conflict(
				"%s has no good revision before revision %d; `belay history %s` lists what it has",
				name, app.Revision, name)
		}
	}
	if revision := s.Revision(name, number); revision != nil {
		return revision, nil
	}
	return nil, refusal.NotFound("%s has no revision %d; `belay history %s` lists those that are kept",
		name, number, name)
}

// PassedOver says which newer revision a rollback that names none would pass over, and why. It is empty if none.
func PassedOver(s *state.Snapshot, name string) string {
	app := s.App(name)
	if app == nil {
		return ""
	}
	if target, err := RollbackTarget(s, app, 0); err == nil {
		if untried := newestUntried(s, app, target.Number, app.Revision); untried != 0 {
			return fmt.Sprintf("going back to revision %d, the last good one; %s",
				target.Number, untriedAdvice(name, untried))
		}
	}
	return ""
}

// newestUntried returns the newest revision between two others that has neither proven itself nor failed, or zero.
// Deploys to no instances leave those, and going back to a good revision passes over them.
func newestUntried(s *state.Snapshot, app *model.App, after, before int32) (newest int32) {
	for r := range s.Revisions(app.Name) {
		if after < r.Number && r.Number < before && !r.Proven && !r.Gated && r.Failure == nil {
			newest = r.Number
		}
	}
	return newest
}

// untriedAdvice says why a revision was passed over, and how to get it all the same.
func untriedAdvice(app string, untried int32) string {
	return fmt.Sprintf("revision %d has never been ready in every slot, and `belay rollback %s %[1]d` tries it",
		untried, app)
}

// failRevision records the crash that failed a revision, on the revision and on the operation that led to it.
func failRevision(tx *state.Tx, app *model.App, crash *model.Crash) {
	if tx.Revision(app.Name, crash.Revision).Failure != nil {
		return
	}
	message := fmt.Sprintf("%s/%d failed to start: %s", app.Name, crash.Index, crash.Reason)
	if crash.Hook != "" {
		message = fmt.Sprintf("the hook %s keeps failing on %s/%d: it %s",
			crash.Hook, app.Name, crash.Index, crash.Reason)
	}
	if app.Stateful && app.GoodRevision != 0 {
		message += fmt.Sprintf("; belay keeps trying, and `belay rollback %s` goes back", app.Name)
	}
	kinds := []model.OperationKind{operations.Deploy, operations.Rollback}
	if back := app.Admitted(); back != crash.Revision {
		message += fmt.Sprintf("; %s went back to revision %d", app.Name, back)
		if untried := newestUntried(tx.Snapshot, app, back, crash.Revision); untried != 0 {
			message += "; " + untriedAdvice(app.Name, untried)
		}
		// A deploy to no instances has long ended, so the scale that first runs its revision must tell of this.
		if len(operations.Running(tx.Snapshot, app.Name, kinds...)) == 0 {
			kinds = []model.OperationKind{operations.Scale}
		}
	}
	recordFailure(tx, app.Name, crash, message, kinds...)
}

// recordFailure fails a revision, and the operations of some kinds that do not lead to another.
func recordFailure(tx *state.Tx, app string, crash *model.Crash, message string, kinds ...model.OperationKind) {
	revision := proto.CloneOf(tx.Revision(app, crash.Revision))
	revision.Failure = crash
	tx.Put(revision)
	tx.Emit(&model.Event{
		Type:     "revision.failed",
		App:      app,
		Revision: crash.Revision,
		Task:     crash.Task,
		Message:  message,
	})
	for _, op := range operations.Running(tx.Snapshot, app, kinds...) {
		if op.Revision == crash.Revision || op.Revision == 0 {
			op = proto.CloneOf(op)
			op.Error, op.Output, op.FinishedIn = message, crash.Output, 0
			tx.Put(op)
		}
	}
}
