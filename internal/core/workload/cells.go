package workload

import (
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/core/refusal"
)

// AppsOn names the apps that have an instance or a member's volume on a cell.
func AppsOn(s State, cell string) []string {
	return AppsOf(slices.AppendSeq(members.OnCell(s, cell), s.SlotsOn(cell)))
}

// AppsOf names the apps of some slots, in order and each once.
func AppsOf(slots []*model.Slot) (names []string) {
	for _, slot := range slots {
		names = append(names, slot.App)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// CheckDrain refuses a drain that would take apps down.
func CheckDrain(s State, cell string) error {
	var down []string
	for _, name := range AppsOn(s, cell) {
		if why := Of(s.App(name)).Downtime(s, cell); why != "" {
			down = append(down, name+", "+why)
		}
	}
	if len(down) == 0 {
		return nil
	}
	return refusal.Conflict("draining %s would take down %s; add --allow-downtime to go ahead",
		cell, strings.Join(down, ", and "))
}

// Rebalance returns copies of the slots whose instances would be placed better on another of some cells. Each is
// due for a handover to that cell.
func Rebalance(w World, cells []placement.Cell) (moved []*model.Slot) {
	var slots []*model.Slot
	var movable []placement.Movable
	spreads := map[string]placement.Spread{}
	for app := range w.State.Apps() {
		spreads[app.Name] = Spread(w.State, app.Name, nil)
		for slot := range w.State.Slots(app.Name) {
			if lifecycle.Movable(w.World, app, slot) {
				slots = append(slots, slot)
				movable = append(movable, placement.Movable{
					Request: lifecycle.NeedOf(w.World, slot).Request,
					Cell:    slot.Current.Cell,
				})
			}
		}
	}
	for i, cell := range placement.Rebalance(cells, spreads, movable) {
		if cell != "" {
			moved = append(moved, lifecycle.Move(slots[i], cell))
		}
	}
	return moved
}
