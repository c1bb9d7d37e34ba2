package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/model"
)

// strayDrainTimeout stands in for the drain_timeout of a revision that the store does not have.
const strayDrainTimeout = time.Minute

// MayRelease reports whether a stray is unwanted and routers have let go of it. Time counts from able.
func MayRelease(w World, stray *model.Stray, able time.Time) bool {
	if stray.UnwantedAt == nil || stray.Task == "" && len(w.Routers.Behind(stray.UnroutedAt)) > 0 {
		return false
	}
	return len(w.Routers.BusyWith(stray.Id)) == 0 || min(w.Now.Sub(stray.UnwantedAt.AsTime()), w.Now.Sub(able)) >= strayDrainTimeout
}

// awaitsStrays counts the strays that a drain or a prune still waits for, and says why.
func awaitsStrays(w World, op *model.Operation) (left int32, sentences []string) {
	var order []string
	names := map[string][]string{}
	for stray := range w.Strays {
		if op.Cell != "" && stray.Cell != op.Cell || op.Kind == model.OperationKind_OPERATION_KIND_PRUNE && stray.UnwantedAt == nil {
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
	behind, busy := w.Routers.Behind(stray.UnroutedAt), w.Routers.BusyWith(stray.Id)
	switch {
	case w.Cell(stray.Cell).GetLost():
		return silent(stray.Cell)
	case stray.Released:
		return "stopping"
	case stray.UnwantedAt == nil:
		return "a task has yet to end; `belay prune " + stray.Cell + "` stops it"
	case len(behind) > 0:
		return routerPhrase(behind) + " yet to confirm"
	default:
		return routerPhrase(busy) + " requests in flight, which get up to " + strayDrainTimeout.String()
	}
}
