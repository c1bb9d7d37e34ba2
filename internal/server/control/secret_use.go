package control

import (
	"iter"
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/revisions"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/state"
)

// SecretUser is a spec that refers to a secret, and that runs or may yet run; or an app's tls.
type SecretUser struct {
	// App is empty for a task that belongs to none.
	App  string
	Task bool
	// Who names it for people.
	Who string
	// Spec is nil for an app that serves HTTPS with the secret.
	Spec *model.Spec
}

// SecretUsers lists the users of each secret that has any.
func SecretUsers(s *state.Snapshot) map[string][]SecretUser {
	users := map[string][]SecretUser{}
	for user := range liveSpecs(s) {
		for _, name := range user.Spec.Secrets() {
			users[name] = append(users[name], user)
		}
	}
	for app := range s.Apps() {
		for _, name := range app.Tls.Secrets() {
			if !app.Deleted {
				users[name] = append(users[name], SecretUser{App: app.Name, Who: "the tls of " + app.Name})
			}
		}
	}
	return users
}

// liveSpecs lists what is wanted, what a failed deploy would go back to, and what may still run.
func liveSpecs(s *state.Snapshot) iter.Seq[SecretUser] {
	return func(yield func(SecretUser) bool) {
		for app := range s.Apps() {
			if app.Guest {
				continue // Its values are only ever text.
			}
			live := revisions.InUse(s, app)
			for _, number := range slices.Backward(slices.Sorted(maps.Keys(live))) {
				if !yield(SecretUser{app.Name, false, live[number], s.Revision(app.Name, number).GetSpec()}) {
					return
				}
			}
		}
		for task := range s.Tasks() {
			if task.State == tasks.Pending && !yield(SecretUser{task.App, true, "the task " + task.Id, task.Spec}) {
				return
			}
		}
		for cell := range s.Cells() {
			for run := range s.RunsOn(cell.Name) {
				if !yield(SecretUser{run.App, true, "the task " + run.Task, run.Spec}) {
					return
				}
			}
		}
	}
}
