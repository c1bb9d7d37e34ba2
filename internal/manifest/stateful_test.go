package manifest

import (
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
)

func TestEveryStatefulField(t *testing.T) {
	run := func(args ...string) *model.Command { return &model.Command{Args: args} }
	got := mustLoad(t, readFile(t, "testdata/stateful.yaml"), nil)
	wantEqual(t, got, &model.Manifest{Name: "db", Instances: new(int32(3)), Spec: &model.Spec{
		Command: run("member", "--data", "${BELAY_VOLUME}"),
		Files: map[string]*model.File{
			"db.conf": {Content: "cache = 64M"},
			"plugins": {Content: "search", OnChange: "set-plugins"},
		},
		Stateful: &model.Stateful{
			Volume:        "/var/lib/db",
			RemoveVolumes: true,
			ExposeMembers: "db.localhost",
			MemberRoutes:  []string{"a.test", "b.test"},
			Hooks: map[string]*model.Hook{
				"set-plugins": {Command: run("ctl", "plugins"), RunOn: model.RunOn_RUN_ON_EACH},
				"rebalance": {
					Command: &model.Command{Shell: "ctl rebalance"}, RunOn: model.RunOn_RUN_ON_ONE,
					After: model.Occasion_OCCASION_SCALE_UP, Timeout: durationpb.New(90 * time.Second),
				},
			},
			StopOrder:    run("ctl", "next"),
			MayStop:      run("ctl", "quorum-safe"),
			BeforeStop:   run("ctl", "drain"),
			BeforeRemove: &model.Command{Shell: "ctl leave"},
			GuardTimeout: durationpb.New(30 * time.Second),
		},
	}})
	checkRoundTrip(t, got)
	wantEqual(t, Format(filled(mustLoad(t, minimal+"kind: StatefulApp", nil))),
		"kind: StatefulApp\nname: web\ncommand:\n  - server\n")
}

func TestARelativeHookOrGuardSetsTheFolder(t *testing.T) {
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"hooks: {a: {command: [./ctl], after: create}}": here,
		"stop_order: ../ctl":                            here,
		"may_stop: [./ctl]":                             here,
		"before_stop: [./ctl]":                          here,
		"before_remove: [./ctl]":                        here,
		"may_stop: [ctl]":                               "",
		"may_stop: [./ctl]\ndir: ''":                    "",
	} {
		m := mustLoad(t, minimal+"kind: StatefulApp\n"+text, nil)
		if m.Spec.Dir != want {
			t.Errorf("%s: got %q, want %q", text, m.Spec.Dir, want)
		}
		checkRoundTrip(t, m)
	}
}

func TestDescribeShowsWhatWasCompiled(t *testing.T) {
	m := mustLoad(t, minimal+"kind: StatefulApp\ninstances: 3\nroutes: [a.test]", nil)
	wantEqual(t, Describe(m), Format(m))
	m.Spec.Stateful.Origin, m.Spec.Stateful.Source = "Queue", "spec:\n  a: b"
	wantEqual(t, Describe(m), "kind: Queue\nname: web\ninstances: 3\nroutes:\n  - a.test\nspec:\n  a: b\n")
}

func TestChangedSettingsAreNamedByTheirPaths(t *testing.T) {
	before := "spec:\n  same: 1\n  gone: ''\n  deep: {text: a, list: [a, b], items: [{a: b}], kept: [a]}\n"
	after := "spec:\n  same: 1\n  new: x\n  deep: {text: b, list: [a b], items: [{b: b}], kept: [a]}\n"
	wantEqual(t, strings.Join(ChangedSettings(before, after), " "),
		"spec.deep.items spec.deep.list spec.deep.text spec.gone spec.new")
	wantEqual(t, len(ChangedSettings(before, before)), 0)
	wantEqual(t, ChangedSettings("a: [", "a: b"), []string{"a"})
}
