package revisions_test

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/revisions"
)

// history is the records of one app.
type history struct {
	revisions []*model.Revision
	slots     []*model.Slot
	timetable *model.Timetable
}

func (h history) Revision(_ string, number int32) *model.Revision {
	if number < 1 || int(number) > len(h.revisions) {
		return nil
	}
	return h.revisions[number-1]
}

func (h history) Revisions(string) iter.Seq[*model.Revision] { return slices.Values(h.revisions) }
func (h history) Slots(string) iter.Seq[*model.Slot]         { return slices.Values(h.slots) }
func (h history) Timetable(string) *model.Timetable          { return h.timetable }

func version(n int32) *model.Spec {
	return model.WithDefaults(&model.Spec{Command: &model.Command{Shell: fmt.Sprint("version ", n)}})
}

// newHistory has revisions from 1 on. Each was made while the one before it was good.
func newHistory(count int32) (h history) {
	for n := int32(1); n <= count; n++ {
		h.revisions = append(h.revisions, &model.Revision{Number: n, Spec: version(n), Previous: n - 1})
	}
	return h
}

func TestEachSetOfRevisionsInUseContainsTheOneBefore(t *testing.T) {
	h := newHistory(30)
	h.timetable = &model.Timetable{Revision: 5}
	h.slots = []*model.Slot{
		{App: "web", Retiring: []*model.Instance{{Revision: 4}}},
		{App: "web", Index: 1, Member: &model.Member{Revision: 3}},
	}
	app := &model.App{Name: "web", Revision: 30, GoodRevision: 7, Gate: &model.Gate{Meanwhile: 8}}
	deleted := &model.App{Name: "web", Revision: 30, GoodRevision: 7, Deleted: true}
	var prunable []int32
	for _, r := range revisions.Prunable(h, app, 9) {
		prunable = append(prunable, r.Number)
	}
	for name, test := range map[string]struct{ got, want []int32 }{
		"reusable":            {revisions.Reusable(app), []int32{7, 8, 30}},
		"startable":           {revisions.Startable(h, app), []int32{5, 7, 8, 30}},
		"in use":              {slices.Collect(maps.Keys(revisions.InUse(h, app))), []int32{4, 5, 7, 8, 30}},
		"in use once deleted": {slices.Collect(maps.Keys(revisions.InUse(h, deleted))), []int32{4}},
		// 3 is a stopped member's, 6 is where a rollback from 7 leads, and 9 was effective until now.
		"prunable": {prunable, []int32{1, 2, 10}},
	} {
		if got := slices.Compact(slices.Sorted(slices.Values(test.got))); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
	if got := revisions.InUse(h, app)[4]; got != "web/0, which still has revision 4" {
		t.Errorf("revision 4 is used by %q", got)
	}
}

func TestAnApplyReusesOnlyTheNewestTheGoodAndTheEffectiveRevision(t *testing.T) {
	pending := &model.Gate{Meanwhile: 3}
	for _, test := range []struct {
		name          string
		gate          *model.Gate
		applied, want int32
	}{
		{"the same spec", nil, 4, 4},
		{"the good one", nil, 2, 2},
		{"an older one", nil, 3, 5},
		{"the effective one", pending, 3, 3},
		{"the one whose release is pending", pending, 4, 4},
		{"the one whose release has failed", &model.Gate{Failed: true}, 4, 5},
	} {
		app := &model.App{Revision: 4, LastRevision: 4, GoodRevision: 2, Gate: test.gate}
		got, isNew := revisions.ForSpec(newHistory(4), app, version(test.applied), time.Time{})
		if got.Number != test.want || isNew != (test.want == 5) || isNew && got.Previous != 2 {
			t.Errorf("%s: got %v, new: %t; want revision %d", test.name, got, isNew, test.want)
		}
	}
}

func TestARollbackLeadsToTheGoodRevisionBeforeThePresentOne(t *testing.T) {
	for _, test := range []struct {
		name                 string
		present, good, asked int32
		want                 string
	}{
		{"during a deploy", 3, 1, 0, "1"},
		{"after a deploy", 3, 3, 0, "2"},
		{"by number", 3, 3, 1, "1"},
		{"to an unknown number", 3, 3, 9, "web has no revision 9; `belay history web` lists those that are kept"},
		{"from the first", 1, 1, 0,
			"web has no good revision before revision 1; `belay history web` lists what it has"},
		{"with only untried ones", 3, 0, 0, "web has no good revision before revision 3: " +
			"revision 2 has never been ready in every slot, and `belay rollback web 2` tries it"},
	} {
		app := &model.App{Name: "web", Revision: test.present, GoodRevision: test.good}
		revision, err := revisions.RollbackTarget(newHistory(3), app, test.asked)
		got := fmt.Sprint(revision.GetNumber())
		if err != nil {
			got = err.Error()
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}
