package lifecycle

import (
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// Meanwhile returns an app as the rules for its slots see it. They know nothing of a revision that is behind a
// gate, so none of them can start it: the app has the revision before, or if there is none, wants no instance.
func Meanwhile(app *model.App) *model.App {
	//mutant:start-after-failed-release
	if app.GetGate() == nil {
		return app
	}
	seen := proto.CloneOf(app)
	seen.Gate = nil
	if app.Gate.Meanwhile == 0 {
		seen.Instances, seen.Deleted = 0, true
	} else {
		seen.Revision = app.Gate.Meanwhile
	}
	return seen
}

// Regate returns the app to store, given what the rules have made of Meanwhile's.
func Regate(stored, seen *model.App) *model.App {
	if stored.Gate == nil {
		return seen
	}
	app := proto.CloneOf(seen)
	app.Revision, app.Instances, app.Deleted, app.Gate = stored.Revision, stored.Instances, stored.Deleted,
		proto.CloneOf(stored.Gate)
	if app.Gate.Meanwhile != 0 {
		app.Gate.Meanwhile = seen.Revision
	}
	return app
}

// behindGate reports whether an operation can get nowhere in an app until its gate opens.
func behindGate(app *model.App, op *model.Operation) bool {
	return app.Gated() && op.Error == "" && (op.Kind == model.OperationKind_OPERATION_KIND_DEPLOY ||
		op.Kind == model.OperationKind_OPERATION_KIND_SCALE && app.Admitted() == 0 && app.Instances > 0)
}
