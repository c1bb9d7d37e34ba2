package lifecycle

import (
	"cmp"
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// orphanDrainTimeout stands in for the drain_timeout of an orphan, which is a process that no slot or task has.
const orphanDrainTimeout = time.Minute

// OrphanStopAllowed reports whether an orphan is unwanted and the routers have drained it. It also returns since
// when no router has had it, or zero. Pass that as dropped in the next call.
func OrphanStopAllowed(w World, orphan *model.Stray, dropped time.Time) (bool, time.Time) {
	if !orphan.Unwanted || orphan.Task == "" && len(mayRoute(w, orphan)) > 0 {
		return false, time.Time{}
	}
	if dropped.IsZero() {
		dropped = w.Now
	}
	return len(w.Routers.BusyWith(orphan.Id)) == 0 || w.Now.Sub(dropped) >= orphanDrainTimeout, dropped
}

// mayRoute names the live routers that have not confirmed a table without an orphan. The time at which a router
// joined says nothing, since it may have joined again with a table from lost commits.
func mayRoute(w World, orphan *model.Stray) []string {
	return w.Routers.live(func(r Router) bool {
		if r.Proxy && r.Applied != 0 { // It has a table of this term, so its record says which apps it has.
			return !r.isPast(orphan.UnroutedAt, orphan.App)
		}
		return r.Applied < orphan.UnroutedAt
	})
}

// awaitsOrphans counts the orphans that a drain or a prune still waits for, and says why.
func awaitsOrphans(w World, s State, op *model.Operation) (left int32, sentences []string) {
	var reasons Reasons
	for orphan := range s.Orphans() {
		elsewhere := op.Cell != "" && orphan.Cell != op.Cell
		if elsewhere || op.Kind == model.OperationKind_OPERATION_KIND_PRUNE && !orphan.Unwanted {
			continue
		}
		left++
		reasons.add(cmp.Or(orphan.Task, orphan.Id), awaitsOrphan(w, orphan))
	}
	for _, reason := range reasons.order {
		sentences = append(sentences, "unknown to the server: "+some(reasons.names[reason])+": "+reason)
	}
	return left, sentences
}

func awaitsOrphan(w World, orphan *model.Stray) string {
	behind, busy := mayRoute(w, orphan), w.Routers.BusyWith(orphan.Id)
	switch {
	case w.Cell(orphan.Cell).GetLost():
		return silentAdvice(orphan.Cell)
	case orphan.Released:
		return "stopping"
	case !orphan.Unwanted:
		return "a task has yet to end; `belay prune " + orphan.Cell + "` stops it"
	case len(behind) > 0:
		return routerPhrase(behind) + " yet to confirm"
	default:
		return routerPhrase(busy) + " requests in flight, which get up to " + orphanDrainTimeout.String()
	}
}
