package api

import (
	"fmt"
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

// This file has what an apply leaves unmended, so that "unchanged" is not taken for "all is well". Each snapshot is
// from before the apply, so a plan says the same.

// staleApps lists the apps that will keep old values of secrets: the applied ones in their order, and then the others
// that use a given secret.
func staleApps(
	s *state.Snapshot, token *model.Token, changes []control.Change, given []*model.GivenSecret,
) []*apiv1.StaleApp {
	var stale []*apiv1.StaleApp
	add := func(app string, revision int32, old map[string][]int32) {
		if len(old) > 0 {
			stale = append(stale, &apiv1.StaleApp{App: app, Revision: revision, OldSecrets: oldSecretViews(old)})
		}
	}
	changed, applied := changedSecrets(s, token, given), map[string]bool{}
	for _, change := range changes {
		if app := s.App(change.After.Name); app != nil && !app.Deleted {
			applied[app.Name] = true
			add(app.Name, change.Revision, control.KeptSecrets(s, app, &change, changed))
		}
	}
	if len(given) == 0 {
		return stale
	}

	users, isGiven := control.SecretUsers(s), map[string]bool{}
	var others []control.SecretUser
	for _, secret := range given {
		isGiven[secret.GetName()] = true
		others = append(others, users[secret.GetName()]...)
	}
	for _, name := range appsAmong(others, token) {
		if app := s.App(name); !applied[name] {
			old := control.KeptSecrets(s, app, nil, changed)
			maps.DeleteFunc(old, func(secret string, _ []int32) bool { return !isGiven[secret] })
			add(name, app.Revision, old)
		}
	}
	return stale
}

// troubleWarnings names the apps that are down or degraded, and in which the apply starts nothing.
func (s *service) troubleWarnings(snapshot *state.Snapshot, changes []control.Change) (warnings []string) {
	mends := func(c control.Change) bool { return c.Restarts > 0 || c.Starts > 0 || c.Stops > 0 }
	for _, change := range slices.DeleteFunc(slices.Clone(changes), mends) {
		app := snapshot.App(change.After.Name)
		if app == nil || change.Failure != nil {
			continue
		}
		var word string
		now, ready := views.AppState(snapshot, app, s.control.Slots(snapshot, app))
		switch now {
		case apiv1.AppState_APP_STATE_DOWN:
			word = "down"
		case apiv1.AppState_APP_STATE_DEGRADED:
			word = "degraded"
		default:
			continue
		}
		warnings = append(warnings, fmt.Sprintf("%s is %s, with %d of %d ready; `belay status %[1]s` says why",
			app.Name, word, ready, app.Instances))
	}
	return warnings
}
