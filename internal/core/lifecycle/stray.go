package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// strayDrainTimeout stands in for the drain_timeout of a revision that the store does not have.
const strayDrainTimeout = time.Minute

// MayRelease reports whether a stray is unwanted and routers have let go of it. Dropped is since when none
// has had it, as the last call returned, or zero.
func MayRelease(w World, stray *model.Stray, dropped time.Time) (bool, time.Time) {
	if !stray.Unwanted || stray.Task == "" && len(mayCarry(w, stray)) > 0 {
		return false, time.Time{}
	}
	if dropped.IsZero() {
		dropped = w.Now
	}
	return len(w.Routers.BusyWith(stray.Id)) == 0 || w.Now.Sub(dropped) >= strayDrainTimeout, dropped
}

// mayCarry names the live routers that have not confirmed a table without a stray. When one joined says
// nothing, since it may have joined again with a table from lost commits.
func mayCarry(w World, stray *model.Stray) []string {
	return w.Routers.live(func(r Router) bool {
		if r.Proxy && r.Applied != 0 { // It has a table of this term, so its record says what it carries.
			return !r.passed(stray.UnroutedAt, stray.App)
		}
		return r.Applied < stray.UnroutedAt
	})
}

// awaitsStrays counts the strays that a drain or a prune still waits for, and says why.
func awaitsStrays(w World, op *model.Operation) (left int32, sentences []string) {
	var order []string
	names := map[string][]string{}
	for stray := range w.Strays {
		if op.Cell != "" && stray.Cell != op.Cell || op.Kind == model.OperationKind_OPERATION_KIND_PRUNE &&
			!stray.Unwanted {
			continue
		}
		left++
		reason := awaitsStray(w, stray)
		if !slices.Contains(order, reason) {
			order = append(order, reason)
		}
		names[reason] = append(names[reason], cmp.Or(stray.Task, stray.Id))
	}
	for _, reason := range order {
		sentences = append(sentences, "unknown to the server: "+some(names[reason])+": "+reason)
	}
	return left, sentences
}

func awaitsStray(w World, stray *model.Stray) string {
	behind, busy := mayCarry(w, stray), w.Routers.BusyWith(stray.Id)
	switch {
	case w.Cell(stray.Cell).GetLost():
		return silent(stray.Cell)
	case stray.Released:
		return "stopping"
	case !stray.Unwanted:
		return "a task has yet to end; `belay prune " + stray.Cell + "` stops it"
	case len(behind) > 0:
		return routerPhrase(behind) + " yet to confirm"
	default:
		return routerPhrase(busy) + " requests in flight, which get up to " + strayDrainTimeout.String()
	}
}
