package control

import (
	"fmt"
	"slices"

	"github.com/agnivade/levenshtein"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// FindApp returns an app, or a refusal that suggests the nearest name.
func FindApp(s *state.Snapshot, name string) (*model.App, error) {
	if app := s.App(name); app != nil {
		return app, nil
	}
	return nil, notFound("app", name, appNames(s))
}

// findLiveApp is FindApp for commands that make no sense while an app is being deleted.
func findLiveApp(s *state.Snapshot, name string) (*model.App, error) {
	app, err := FindApp(s, name)
	if app.GetDeleted() {
		return nil, refuse(Conflict, "%s is being deleted; apply its manifest to bring it back", name)
	}
	return app, err
}

// checkOwn refuses to change what a guest has asked for, since the guest would not know.
func checkOwn(app *model.App) error {
	if app.GetGuest() {
		return refuse(Conflict, "%s was desired through the BBS API; change or remove it there", app.Name)
	}
	return nil
}

// findOwnApp is findLiveApp for commands that change what an app should be.
func findOwnApp(s *state.Snapshot, name string) (*model.App, error) {
	if err := checkOwn(s.App(name)); err != nil {
		return nil, err
	}
	return findLiveApp(s, name)
}

// FindSlot returns one of an app's slots.
func FindSlot(s *state.Snapshot, app *model.App, index int32) (*model.Slot, error) {
	switch {
	case app.Instances == 0:
		return nil, refuse(NotFound, "there is no %s/%d: %s has no instances", app.Name, index, app.Name)
	case index < 0 || index >= app.Instances:
		return nil, refuse(NotFound, "there is no %s/%d: its indices go from 0 to %d", app.Name, index, app.Instances-1)
	}
	if slot := s.Slot(app.Name, index); slot != nil {
		return slot, nil
	}
	return &model.Slot{App: app.Name, Index: index}, nil // It was asked for in this very commit.
}

func findCell(s *state.Snapshot, name string) (*model.Cell, error) {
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
	return refuse(NotFound, "there is no %s named %s; %s",
		kind, model.Quote(name), suggest(name, known, fmt.Sprintf("`belay %ss` lists them", kind)))
}

// suggest asks whether the nearest known name was meant. If none is near, it returns the advice.
func suggest(name string, known []string, advice string) string {
	const longestCompared, mostEdits = 253, 2
	best := min(mostEdits+1, len(name))
	for _, candidate := range known {
		if len(name) > longestCompared {
			break
		}
		if edits := levenshtein.ComputeDistance(name, candidate); edits < best {
			advice, best = fmt.Sprintf("did you mean %s?", candidate), edits
		}
	}
	return advice
}

// FindAppFor is FindApp among the apps that a token reaches. Its refusal suggests no other.
func FindAppFor(s *state.Snapshot, t *model.Token, name string) (*model.App, error) {
	if len(t.Apps) == 0 {
		return FindApp(s, name)
	}
	if app := s.App(name); app != nil && Reaches(t, name) {
		return app, nil
	}
	return nil, notFound("app", name, slices.DeleteFunc(slices.Clone(t.Apps), func(own string) bool {
		return s.App(own) == nil
	}))
}
