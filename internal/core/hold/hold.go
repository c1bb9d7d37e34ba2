// Package hold says what a restored store keeps back. It is pure.
//
// A restored store may be a copy for a drill, beside a cluster that still runs. So it is on hold, and has no effect
// outside its server, until something shows that it has taken that cluster's place.
package hold

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/core/tasks"
)

// Notice says what a hold keeps back, and what ends it.
const Notice = "the store was restored, and starts no instance or task, sends no callback and orders no certificate " +
	"until one of the cluster's own machines calls it; " +
	"if this is no drill, `belay forget` the cells that are lost or `belay uncordon` a new one"

// State is the part of the store that these rules read.
type State interface{ Hold() *model.RestoreHold }

// Active reports whether the store is on hold.
func Active(s State) bool { return s.Hold() != nil }

// PlaceUnlessHeld is placement.Place, except that nothing fits anywhere during a hold.
func PlaceUnlessHeld(
	s State, cells []placement.Cell, spreads map[string]placement.Spread, requests []placement.Request,
) []placement.Choice {
	if Active(s) {
		return slices.Repeat([]placement.Choice{{Reason: Notice}}, len(requests))
	}
	return placement.Place(cells, spreads, requests)
}

// Defers reports whether a task stays out of placement. A guest's task would fail after a few tries that find no cell.
func Defers(s State, task *model.Task) bool { return Active(s) && task.Guest() }

// KeepsResult reports whether a task that has ended must not expire, since its callback may be waiting.
func KeepsResult(s State, task *model.Task) bool { return Defers(s, task) && tasks.Ended(task) }
