// Package references has the rules for an app's references to others, such as ${app.db}. It is pure.
//
// A reference must lead to a port that exists, and that port stays for as long as any revision that may still start
// refers to it.
package references

import (
	"fmt"
	"iter"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/revisions"
)

// State is the part of the store that these rules read.
type State interface {
	revisions.State
	App(name string) *model.App
	Apps() iter.Seq[*model.App]
	Referrers(reference model.Reference) iter.Seq[model.Referrer]
	InternalEndpoints(app string) iter.Seq[*model.Endpoint]
}

// wants reports whether a referrer is the newest revision of an app.
func wants(s State, r model.Referrer) bool {
	app := s.App(r.App)
	return r.Task == "" && app != nil && !app.Deleted && app.Revision == r.Revision
}

// WantedBy names the apps whose present revision has a reference.
func WantedBy(s State, reference model.Reference) (apps []string) {
	for r := range s.Referrers(reference) {
		if wants(s, r) {
			apps = append(apps, r.App)
		}
	}
	return apps
}

// onStandby names the apps that have a reference in a revision which their instances or jobs keep for now.
func onStandby(s State, reference model.Reference) (apps []string) {
	for r := range s.Referrers(reference) {
		if r.Task == "" && slices.Contains(revisions.Standby(s, s.App(r.App)), r.Revision) {
			apps = append(apps, r.App)
		}
	}
	return slices.Compact(apps)
}

// Holders names what runs a referrer's spec, or may yet start it although it is not its app's newest revision.
func Holders(s State, r model.Referrer) (names []string) {
	if r.Task != "" {
		return []string{"task " + r.Task}
	}
	names = revisions.SlotsWith(s, r.App, r.Revision)
	if len(names) == 0 && !wants(s, r) && slices.Contains(revisions.Startable(s, s.App(r.App)), r.Revision) {
		// A failed deploy would go back to it, or it may start yet.
		return []string{fmt.Sprintf("revision %d of %s", r.Revision, r.App)}
	}
	return names
}

// Needed reports whether anything wants or holds a reference, so that its endpoint must stay.
func Needed(s State, reference model.Reference) bool {
	for r := range s.Referrers(reference) {
		if wants(s, r) {
			return true
		}
	}
	for r := range s.Referrers(reference) {
		if len(Holders(s, r)) > 0 {
			return true
		}
	}
	return false
}
