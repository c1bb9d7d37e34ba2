package references_test

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/references"
)

var admin = model.Reference{App: "db", Port: "admin"}

// store has the app db, which has just lost its port admin, and the app web, whose revision 1 refers to that port.
type store struct {
	references.State
	web *model.App
}

func (s store) App(name string) *model.App {
	return map[string]*model.App{"db": {Name: "db", Revision: 2}, "web": s.web}[name]
}

func (s store) Apps() iter.Seq[*model.App] { return slices.Values([]*model.App{s.App("db"), s.web}) }

func (store) Revision(string, int32) *model.Revision { return &model.Revision{Spec: new(model.Spec)} }

func (store) Slots(string) iter.Seq[*model.Slot] { return slices.Values([]*model.Slot{}) }

func (store) Timetable(string) *model.Timetable { return nil }

func (store) Referrers(model.Reference) iter.Seq[model.Referrer] {
	return slices.Values([]model.Referrer{{App: "web", Revision: 1}})
}

func (store) InternalEndpoints(string) iter.Seq[*model.Endpoint] {
	return slices.Values([]*model.Endpoint{admin.Endpoint()})
}

func expect(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAPortStaysWhileARevisionThatRefersToItMayStart(t *testing.T) {
	for name, c := range map[string]struct {
		web    *model.App
		needed bool
		want   string
	}{
		"the newest": {&model.App{Revision: 1}, true, "referred to by web"},
		"the effective one": {&model.App{Revision: 2, Gate: &model.Gate{Meanwhile: 1}}, true,
			"an older revision of web"},
		"the good one":   {&model.App{Revision: 2, GoodRevision: 1}, true, "<nil>"},
		"a replaced one": {&model.App{Revision: 2, GoodRevision: 2}, false, "<nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			s := store{web: c.web}
			checker := references.Checker{State: s, Visible: func(string) bool { return true }}
			expect(t, checker.CheckPorts(s.App("db"), &model.Spec{ExtraPorts: []string{"admin"}}, nil), c.want)
			expect(t, checker.CheckUnreferenced(s.App("db")), c.want)
			if got := references.Needed(s, admin); got != c.needed {
				t.Errorf("Needed is %t", got)
			}
		})
	}
}

func TestARefusalNamesNoAppThatTheCallerCannotSee(t *testing.T) {
	s := store{web: &model.App{Name: "web", Revision: 1}}
	checker := references.Checker{State: s, Visible: func(app string) bool { return app == "db" }}
	expect(t, checker.CheckUnreferenced(s.App("db")), "by apps that this token does not reach")
	expect(t, checker.CheckTarget("db", model.Reference{App: "webb"}), "apply that first")
	checker.Visible = func(string) bool { return true }
	expect(t, checker.CheckTarget("db", model.Reference{App: "webb"}), "did you mean web?")
}
