package revisions

import (
	"cmp"
	"fmt"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
)

// RollbackTarget returns the revision that a rollback turns an app to. With the number zero, that is the good one
// before its present one.
func RollbackTarget(s State, app *model.App, number int32) (*model.Revision, error) {
	if number == 0 {
		number = cmp.Or(app.GoodRevision, app.Gate.GetMeanwhile())
		if number == app.Revision {
			number = s.Revision(app.Name, number).GetPrevious()
		}
	}
	if number == 0 {
		advice := fmt.Sprintf("; `belay history %s` lists what it has", app.Name)
		if untried := UntriedAdvice(s, app.Name, 0, app.Revision); untried != "" {
			advice = ": " + untried
		}
		return nil, refusal.Conflict("%s has no good revision before revision %d%s", app.Name, app.Revision, advice)
	}
	if revision := s.Revision(app.Name, number); revision != nil {
		return revision, nil
	}
	return nil, refusal.NotFound("%s has no revision %d; `belay history %[1]s` lists those that are kept",
		app.Name, number)
}

// RollbackNote says which newer revision a rollback that names none would skip, and why. It is empty if there is
// none, or if the app is nil.
func RollbackNote(s State, app *model.App) string {
	if app == nil {
		return ""
	}
	if target, err := RollbackTarget(s, app, 0); err == nil {
		if advice := UntriedAdvice(s, app.Name, target.Number, app.Revision); advice != "" {
			return fmt.Sprintf("going back to revision %d, the last good one; %s", target.Number, advice)
		}
	}
	return ""
}

// UntriedAdvice says how to get the newest revision between two others that has neither proven itself nor failed.
// It is empty if there is none. A deploy to no instances leaves such a revision, and going back skips it.
func UntriedAdvice(s State, app string, after, before int32) (advice string) {
	for r := range s.Revisions(app) {
		untried := !r.Proven && !r.Gated && r.Failure == nil
		if untried && after < r.Number && r.Number < before {
			advice = fmt.Sprintf(
				"revision %d has never been ready in every slot, and `belay rollback %s %[1]d` tries it", r.Number, app)
		}
	}
	return advice
}
