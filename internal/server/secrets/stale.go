package secrets

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/server/state"
)

// Stale lists, by secret, the indices of an app that run with a value from before its last change.
func Stale(s *state.Snapshot, app *model.App) map[string][]int32 {
	return stale(s, app, nil, func(*model.Slot, *model.Instance, string) bool { return false })
}

// StaleAfter predicts what Stale will return once an apply has finished. The snapshot is from before the apply, which
// gives the app a revision and a manifest, and the changed secrets new values. The manifest is nil if it has none
// there.
func StaleAfter(
	s *state.Snapshot, app *model.App, revision int32, after *model.Manifest, changed []string,
) map[string][]int32 {
	if after == nil {
		after = &model.Manifest{Instances: new(app.AppliedInstances()), Spec: s.Revision(app.Name, revision).Spec}
	}
	wanted := after.Spec
	restarts := rollout.NewRestarts(func(number int32) *model.Spec {
		if number == revision {
			return wanted
		}
		return s.Revision(app.Name, number).GetSpec()
	}, s.Cell)
	stuck := !rollout.GoesBack(app) && s.Revision(app.Name, revision).GetFailure() != nil
	return stale(s, app, changed, func(slot *model.Slot, instance *model.Instance, file string) bool {
		switch {
		case slot.Index >= after.GetInstances(), instance.Mark == model.Mark_MARK_RESTART:
			return true
		case instance.Revision == revision, stuck:
			return false
		default:
			has := s.Revision(app.Name, instance.Revision).GetSpec()
			return restarts.Needed(instance, revision) || has.LiveFiles()[file] != wanted.LiveFiles()[file]
		}
	})
}

// stale counts instances that are not ready too, since an old password may be the very cause. It leaves out what
// is about to be renewed: a file, or with the empty name the environment.
func stale(
	s *state.Snapshot, app *model.App, changed []string, renewed func(*model.Slot, *model.Instance, string) bool,
) map[string][]int32 {
	old := map[string][]int32{}
	uses := map[int32][]use{}
	for slot := range s.Slots(app.Name) {
		for role, instance := range slot.Instances() {
			if role == model.Role_ROLE_RETIRING || !instance.Assigned() {
				continue
			}
			if _, known := uses[instance.Revision]; !known {
				uses[instance.Revision] = usesOf(s.Revision(app.Name, instance.Revision).GetSpec())
			}
			for _, u := range uses[instance.Revision] {
				given := max(instance.AssignedIn, instance.Membership.GetRewrittenIn()[u.file])
				isOld := s.Secret(u.secret).GetSetIn() > given || slices.Contains(changed, u.secret)
				if isOld && !renewed(slot, instance, u.file) {
					old[u.secret] = append(old[u.secret], slot.Index)
				}
			}
		}
	}
	for name, indices := range old {
		old[name] = slices.Compact(indices)
	}
	return old
}

// use is where an instance holds a secret's value: in a file, or with none in its environment.
type use struct{ secret, file string }

// usesOf leaves out the pull secret, which the instance never gets.
func usesOf(spec *model.Spec) (uses []use) {
	add := func(template, file string) {
		for _, name := range model.SecretsIn(template) {
			uses = append(uses, use{name, file})
		}
	}
	for _, value := range spec.GetEnv() {
		add(value, "")
	}
	for path, file := range spec.GetFiles() {
		add(file.GetContent(), path)
	}
	return uses
}
