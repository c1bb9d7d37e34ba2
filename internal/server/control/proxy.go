package control

import (
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

func referredToOn(s *state.Snapshot, cell string) map[string]bool {
	apps := set{}
	add := func(references []model.Reference) {
		for _, r := range references {
			apps[r.App] = true
		}
	}
	for slot := range s.SlotsOn(cell) {
		for _, instance := range slot.Instances() {
			if instance.Cell == cell {
				add(s.References(slot.App, instance.Revision))
			}
		}
	}
	for run := range s.RunsOn(cell) {
		add(run.Spec.References())
	}
	return apps
}
