package model

import (
	"slices"
	"testing"
)

func TestReferencesAreFoundWhereverTextIsExpanded(t *testing.T) {
	list := func(arg string) *Command { return &Command{Args: []string{"run", arg}} }
	spec := &Spec{
		Command: list("--db=${app.a}"),
		Env:     map[string]string{"A": "${app.a.host}:${app.a.port.admin} $${app.escaped}"},
		Files:   map[string]*File{"f": {Content: "${app.b.port}"}},
		Ready: &Probe{
			Check: &Probe_Command{Command: list("${app.c}")},
		},
		Stateful: &Stateful{
			MayStop: &Command{Shell: "${app.sh}"},
			Hooks:   map[string]*Hook{"h": {Command: list("${app.d}")}},
		},
	}
	got, want := spec.References(), []Reference{{"a", ""}, {"a", "admin"}, {"b", ""}, {"c", ""}, {"d", ""}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, name := range []string{
		"app.", "app.DB", "app.db.", "app.db.hots", "app.db.port.", "app.db.host.admin", "app.db.port.a.b",
	} {
		if ValidateReference(name) == nil {
			t.Errorf("${%s} is accepted", name)
		}
	}
}

func TestAMemberRestartsForNewReferencesInALiveFile(t *testing.T) {
	live := func(content string) *Spec {
		return &Spec{Stateful: &Stateful{}, Files: map[string]*File{"f": {Content: content, OnChange: "reload"}}}
	}
	if from := live("${app.a}"); NeedsRestart(from, live("at ${app.a.host}")) || !NeedsRestart(from, live("${app.b}")) {
		t.Error("it must restart if the set of endpoints changes, and only then")
	}
}
