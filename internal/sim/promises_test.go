package sim

import (
	"testing"

	"github.com/belay-run/belay/internal/core/model"
)

// An instance is replaced, turns unready, recovers, and is released while its slot's next one is starting.
func TestOnlyADeleteExcusesTheReleaseOfAnInstanceThatRecovered(t *testing.T) {
	for _, deleted := range []bool{false, true} {
		w := &world{ledger: newLedger()}
		slot := &model.Slot{
			App:      "web",
			Outgoing: &model.Instance{Id: "old", Ready: true},
			Current:  &model.Instance{Id: "new"},
		}
		commit := func(instances int32, current, old *model.Instance) {
			w.ledger.apps["web"] = &model.App{Name: "web", Revision: 1, Instances: instances}
			next := &model.Slot{App: "web", Current: current, Retiring: []*model.Instance{old}}
			w.checkHandover(slot, next)
			slot = next
		}
		commit(1, &model.Instance{Id: "new", Ready: true}, &model.Instance{Id: "old", Ready: true})
		if deleted {
			commit(0, nil, &model.Instance{Id: "old"})
		}
		commit(1, &model.Instance{Id: "next"}, &model.Instance{Id: "old"})
		commit(1, &model.Instance{Id: "next"}, &model.Instance{Id: "old", Ready: true, Released: true})

		if excused := w.violation == nil; excused != deleted {
			t.Errorf("with a delete: %t, the check found %v", deleted, w.violation)
		}
	}
}
