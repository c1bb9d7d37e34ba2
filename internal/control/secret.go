package control

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
	"github.com/belay-run/belay/internal/tasks"
)

// SecretUser is a spec that refers to a secret, and that runs or may yet run.
type SecretUser struct {
	// App is empty for a task that belongs to none.
	App  string
	Task bool
	// Who names it for people.
	Who  string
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
	return users
}

// liveSpecs lists what is wanted, what a failed deploy would go back to, and what may still run.
func liveSpecs(s *state.Snapshot) iter.Seq[SecretUser] {
	return func(yield func(SecretUser) bool) {
		for app := range s.Apps() {
			if app.Guest {
				continue // Its values are only ever text.
			}
			live := liveRevisions(s, app)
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

// liveRevisions says who has each of an app's revisions that run or may yet run.
func liveRevisions(s *state.Snapshot, app *model.App) map[int32]string {
	live := map[int32]string{}
	if !app.Deleted {
		live[app.GoodRevision] = fmt.Sprintf("revision %d of %s, which a failed deploy would go back to", app.GoodRevision, app.Name)
		live[app.Revision] = app.Name
	}
	for slot := range s.Slots(app.Name) {
		for _, instance := range slot.Instances() {
			if live[instance.Revision] == "" {
				live[instance.Revision] = fmt.Sprintf("%s, which still has revision %d", slot.Name(), instance.Revision)
			}
		}
	}
	return live
}

// SetSecret stores a value, and reports whether it is a new one. It restarts nothing.
func (c *Controller) SetSecret(ctx context.Context, name string, value []byte) (secret *model.Secret, changed bool, err error) {
	if err := model.ValidateSecretName(name); err != nil {
		return nil, false, invalid(err)
	}
	if len(value) > model.MaxSecretBytes {
		return nil, false, refuse(Invalid, "a secret has at most %s, and this one has %d bytes", model.FormatSize(model.MaxSecretBytes), len(value))
	}
	type result struct{ before, after *model.Secret }
	r, err := Ask(ctx, c, func(tx *state.Tx) (result, error) {
		old := tx.Secret(name)
		if old != nil && bytes.Equal(old.Value, value) {
			return result{old, old}, nil
		}
		next := &model.Secret{Name: name, Value: value, Version: old.GetVersion() + 1, SetIn: tx.Seq(), SetAt: timestamppb.New(tx.Now)}
		tx.Put(next)
		tx.Emit(&model.Event{Type: "secret.set", Message: fmt.Sprintf("%s, version %d", name, next.Version)})
		if old == nil {
			return result{nil, next}, nil
		}
		// A value that its users could not start with would fail them at their next restart.
		for _, user := range SecretUsers(tx.Snapshot)[name] {
			if err := checkSecrets(tx.Snapshot, user.Who, user.Spec); err != nil {
				return result{}, err
			}
		}
		return result{old, next}, nil
	})
	return r.after, r.before != r.after, err
}

// RemoveSecret removes a secret that nothing uses.
func (c *Controller) RemoveSecret(ctx context.Context, name string) error {
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		secret, err := FindSecret(tx.Snapshot, name)
		if err != nil {
			return err
		}
		if users := SecretUsers(tx.Snapshot)[name]; len(users) > 0 {
			return refuse(Conflict, "the secret %s is in use by %s; remove it once nothing that may run refers to it", name, users[0].Who)
		}
		tx.Delete(secret)
		tx.Emit(&model.Event{Type: "secret.removed", Message: name})
		return nil
	})
}

// FindSecret returns a secret, or a refusal that suggests the nearest name.
func FindSecret(s *state.Snapshot, name string) (*model.Secret, error) {
	if secret := s.Secret(name); secret != nil {
		return secret, nil
	}
	return nil, refuse(NotFound, "there is no secret named %s; %s", model.Quote(name), suggest(name, secretNames(s), "`belay secret ls` lists them"))
}

func secretNames(s *state.Snapshot) (names []string) {
	for secret := range s.Secrets() {
		names = append(names, secret.Name)
	}
	return names
}

// checkSecrets refuses a spec that could not be given its secrets.
func checkSecrets(s *state.Snapshot, who string, spec *model.Spec) error {
	const mostNames = 20
	switch missing := slices.DeleteFunc(spec.Secrets(), func(name string) bool { return s.Secret(name) != nil }); len(missing) {
	case 0:
	case 1:
		advice := suggest(missing[0], secretNames(s), fmt.Sprintf("run `belay secret set %s` first", missing[0]))
		return refuse(NotFound, "%s refers to the secret %s, which does not exist; %s", who, missing[0], advice)
	default:
		return refuse(NotFound, "%s refers to %d secrets that do not exist; first run `belay secret set` for %s",
			who, len(missing), strings.Join(missing[:min(len(missing), mostNames)], ", "))
	}
	if err := model.CheckSecretValues(spec, func(name string) []byte { return s.Secret(name).Value }); err != nil {
		return refuse(Invalid, "%s: %v", who, err)
	}
	return nil
}

// OldSecrets lists, by secret, the indices of an app that serve with a value from before its last change.
func OldSecrets(s *state.Snapshot, app *model.App) map[string][]int32 {
	old, names := map[string][]int32{}, map[int32][]string{}
	for slot := range s.Slots(app.Name) {
		for instance := range slot.Serving() {
			if _, known := names[instance.Revision]; !known {
				names[instance.Revision] = s.Revision(app.Name, instance.Revision).GetSpec().Secrets()
			}
			for _, name := range names[instance.Revision] {
				if instance.Assigned() && s.Secret(name).GetSetIn() > instance.AssignedIn {
					old[name] = append(old[name], slot.Index)
				}
			}
		}
	}
	for name, indices := range old {
		old[name] = slices.Compact(indices)
	}
	return old
}

func specOf(s *state.Snapshot, slot *model.Slot, id string) *model.Spec {
	for _, instance := range slot.Instances() {
		if instance.Id == id {
			return s.Revision(slot.App, instance.Revision).GetSpec()
		}
	}
	return nil
}

// redact takes a spec's secrets out of what its process or a probe printed, before that is stored.
func redact(s *state.Snapshot, spec *model.Spec, report lifecycle.Report) lifecycle.Report {
	if report.Reason == "" && len(report.Output) == 0 {
		return report
	}
	var secrets []*model.Secret
	for _, name := range spec.Secrets() {
		secrets = append(secrets, s.Secret(name))
	}
	if len(secrets) == 0 {
		return report
	}
	redactor := model.Redactor(secrets)
	report.Reason, report.Output = redactor(report.Reason), slices.Clone(report.Output)
	for i, line := range report.Output {
		report.Output[i] = redactor(line)
	}
	return report
}
