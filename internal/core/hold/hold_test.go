package hold_test

import (
	"testing"

	"github.com/belay-run/belay/internal/core/hold"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/core/tasks"
)

type store struct{ hold *model.RestoreHold }

func (s store) Hold() *model.RestoreHold { return s.hold }

var held = store{new(model.RestoreHold)}

func TestNothingIsPlacedDuringAHold(t *testing.T) {
	requests := []placement.Request{placement.ForInstance("web", new(model.Spec))}
	cells := []placement.Cell{{Name: "a", FreePorts: 10}}
	if got := hold.PlaceUnlessHeld(store{}, cells, map[string]placement.Spread{}, requests); got[0].Cell != "a" {
		t.Errorf("with no hold it got %v", got)
	}
	if got := hold.PlaceUnlessHeld(held, cells, nil, requests); got[0].Cell != "" || got[0].Reason != hold.Notice {
		t.Errorf("during a hold it got %v", got)
	}
}

func TestAHoldKeepsOnlyAGuestsTasks(t *testing.T) {
	for _, c := range []struct {
		s             store
		task          *model.Task
		defers, keeps bool
	}{
		{held, &model.Task{State: tasks.Pending, Domain: "cf"}, true, false},
		{held, &model.Task{State: tasks.Completed, Domain: "cf"}, true, true},
		{held, &model.Task{State: tasks.Completed}, false, false},
		{store{}, &model.Task{State: tasks.Completed, Domain: "cf"}, false, false},
	} {
		if hold.Defers(c.s, c.task) != c.defers || hold.KeepsResult(c.s, c.task) != c.keeps {
			t.Errorf("want %+v", c)
		}
	}
}
