package control

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/server/state"
)

// OldSecrets lists, by secret, the indices of an app that run with a value from before its last change.
func OldSecrets(s *state.Snapshot, app *model.App) map[string][]int32 {
	return oldSecrets(s, app, nil, func(*model.Slot, *model.Instance, string) bool { return false })
}

// KeptSecrets foresees what OldSecrets will be once an apply has run its course. The snapshot is from before it, and
// changed names the secrets that it gives new values. The change is the app's, or nil if it has no manifest there.
func KeptSecrets(s *state.Snapshot, app *model.App, change *Change, changed []string) map[string][]int32 {
	if change == nil {
		change = &Change{After: manifestOf(s, app), Revision: app.Revision}
	}
	wanted := change.After.Spec
	restarts := rollout.NewRestarts(func(number int32) *model.Spec {
		if number == change.Revision {
			return wanted
		}
		return s.Revision(app.Name, number).GetSpec()
	}, s.Cell)
	stuck := !rollout.GoesBack(app) && s.Revision(app.Name, change.Revision).GetFailure() != nil
	return oldSecrets(s, app, changed, func(slot *model.Slot, instance *model.Instance, file string) bool {
		switch {
		case slot.Index >= change.After.GetInstances(), instance.Mark == model.Mark_MARK_RESTART:
			return true
		case instance.Revision == change.Revision, stuck:
			return false
		default:
			has := s.Revision(app.Name, instance.Revision).GetSpec()
			return restarts.Needed(instance, change.Revision) || has.LiveFiles()[file] != wanted.LiveFiles()[file]
		}
	})
}

// oldSecrets counts instances that are not ready too, since an old password may be the very cause. It leaves out the
// files, or for no file the environments, that are about to be renewed.
func oldSecrets(
	s *state.Snapshot, app *model.App, changed []string, renewed func(*model.Slot, *model.Instance, string) bool,
) map[string][]int32 {
	old, places := map[string][]int32{}, map[int32][]secretPlace{}
	for slot := range s.Slots(app.Name) {
		for role, instance := range slot.Instances() {
			if role == model.Role_ROLE_RETIRING || !instance.Assigned() {
				continue
			}
			if _, known := places[instance.Revision]; !known {
				places[instance.Revision] = secretPlaces(s.Revision(app.Name, instance.Revision).GetSpec())
			}
			for _, place := range places[instance.Revision] {
				given := max(instance.AssignedIn, instance.Membership.GetRewrittenIn()[place.file])
				isOld := s.Secret(place.secret).GetSetIn() > given || slices.Contains(changed, place.secret)
				if isOld && !renewed(slot, instance, place.file) {
					old[place.secret] = append(old[place.secret], slot.Index)
				}
			}
		}
	}
	for name, indices := range old {
		old[name] = slices.Compact(indices)
	}
	return old
}

// secretPlace is where an instance holds a secret's value: in a file, or with none in its environment.
type secretPlace struct{ secret, file string }

// secretPlaces leaves out the pull secret, which the instance never gets.
func secretPlaces(spec *model.Spec) (places []secretPlace) {
	add := func(template, file string) {
		for _, name := range model.SecretsIn(template) {
			places = append(places, secretPlace{name, file})
		}
	}
	for _, value := range spec.GetEnv() {
		add(value, "")
	}
	for path, file := range spec.GetFiles() {
		add(file.GetContent(), path)
	}
	return places
}
