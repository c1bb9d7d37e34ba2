// Package lookup finds the record that a request names. If there is none, it returns a refusal that suggests the
// nearest name or says which command lists them.
package lookup

import (
	"fmt"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/state"
)

// App returns an app, or a refusal that suggests the nearest name.
func App(s *state.Snapshot, name string) (*model.App, error) {
	if app := s.App(name); app != nil {
		return app, nil
	}
	return nil, notFound("app", name, AppNames(s))
}

// LiveApp is App for commands that make no sense while an app is being deleted.
func LiveApp(s *state.Snapshot, name string) (*model.App, error) {
	app, err := App(s, name)
	if app.GetDeleted() {
		return nil, refusal.Conflict("%s is being deleted; apply its manifest to bring it back", name)
	}
	return app, err
}

// CheckNotGuest refuses to change an app that was desired through the BBS API, whose clients would not know.
func CheckNotGuest(app *model.App) error {
	if app.GetGuest() {
		return refusal.Conflict("%s was desired through the BBS API; change or remove it there", app.Name)
	}
	return nil
}

// OwnApp is LiveApp for commands that change what an app should be.
func OwnApp(s *state.Snapshot, name string) (*model.App, error) {
	if err := CheckNotGuest(s.App(name)); err != nil {
		return nil, err
	}
	return LiveApp(s, name)
}

// Slot returns one of an app's slots.
func Slot(s *state.Snapshot, app *model.App, index int32) (*model.Slot, error) {
	switch {
	case app.Instances == 0:
		return nil, refusal.NotFound("there is no %s/%d: %s has no instances", app.Name, index, app.Name)
	case index < 0 || index >= app.Instances:
		return nil, refusal.NotFound("there is no %s/%d: its indices go from 0 to %d", app.Name, index, app.Instances-1)
	}
	if slot := s.Slot(app.Name, index); slot != nil {
		return slot, nil
	}
	return &model.Slot{App: app.Name, Index: index}, nil // It was asked for in this very commit.
}

// Cell returns a cell, or a refusal that suggests the nearest name.
func Cell(s *state.Snapshot, name string) (*model.Cell, error) {
	if cell := s.Cell(name); cell != nil {
		return cell, nil
	}
	var known []string
	for cell := range s.Cells() {
		known = append(known, cell.Name)
	}
	return nil, notFound("cell", name, known)
}

func notFound(kind, name string, known []string) error {
	return refusal.NotFound("there is no %s named %s; %s",
		kind, model.Quote(name), refusal.Suggest(name, known, fmt.Sprintf("`belay %ss` lists them", kind)))
}

// AppFor is App among the apps that a token reaches. Its refusal suggests no other.
func AppFor(s *state.Snapshot, t *model.Token, name string) (*model.App, error) {
	if len(t.Apps) == 0 {
		return App(s, name)
	}
	if app := s.App(name); app != nil && auth.Reaches(t, name) {
		return app, nil
	}
	existing := slices.DeleteFunc(slices.Clone(t.Apps), func(own string) bool { return s.App(own) == nil })
	return nil, notFound("app", name, existing)
}

// Task returns a task, or a refusal.
func Task(s *state.Snapshot, id string) (*model.Task, error) {
	if task := s.Task(id); task != nil {
		return task, nil
	}
	return nil, refusal.NotFound("there is no task %s; `belay task ls` lists them", model.Quote(id))
}

// Volume returns a volume, or a refusal.
func Volume(s *state.Snapshot, id string) (*model.Volume, error) {
	for volume := range s.Volumes() {
		if volume.Id == id {
			return volume, nil
		}
	}
	return nil, refusal.NotFound("there is no volume %s; `belay volume ls` lists them", model.Quote(id))
}

// Secret returns a secret, or a refusal that suggests the nearest name.
func Secret(s *state.Snapshot, name string) (*model.Secret, error) {
	if secret := s.Secret(name); secret != nil {
		return secret, nil
	}
	return nil, refusal.NotFound("there is no secret named %s; %s",
		model.Quote(name), refusal.Suggest(name, secretNames(s), "`belay secret ls` lists them"))
}

// SuggestSecret guesses which secret was meant. It keeps the advice beside the guess, since different secrets often
// have names as near as db-password and mq-password.
func SuggestSecret(s *state.Snapshot, name, advice string) string {
	if guess := refusal.Suggest(name, secretNames(s), ""); guess != "" {
		return guess + " If not, " + advice
	}
	return advice
}

func secretNames(s *state.Snapshot) (names []string) {
	for secret := range s.Secrets() {
		names = append(names, secret.Name)
	}
	return names
}

// AppNames lists the names of all apps, in order.
func AppNames(s *state.Snapshot) []string {
	names := make([]string, 0, s.Count(state.KindApp))
	for app := range s.Apps() {
		names = append(names, app.Name)
	}
	return names
}
