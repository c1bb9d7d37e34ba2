package revisions

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

// ForSpec returns the revision that an app gets when a spec is applied, and whether it is a new one to store.
func ForSpec(s State, app *model.App, spec *model.Spec, now time.Time) (revision *model.Revision, isNew bool) {
	// Applying the last good file again, to call off a deploy, must not restart what still runs it.
	for _, number := range Reusable(app) {
		// A release runs once for a revision, so another try takes another revision.
		failed := number == app.Revision && app.Gate.GetFailed()
		if known := s.Revision(app.Name, number); !failed && model.SameSettings(spec, known.GetSpec()) {
			return known, false
		}
	}
	for _, number := range []int32{app.GoodRevision, app.Revision} {
		if running := s.Revision(app.Name, number).GetSpec(); model.KeepsTemplate(running, spec) {
			spec = spec.Under(running.Defaults)
		}
	}
	return &model.Revision{
		App:       app.Name,
		Number:    app.LastRevision + 1,
		Spec:      spec,
		CreatedAt: timestamppb.New(now),
		Previous:  app.GoodRevision,
	}, true
}
