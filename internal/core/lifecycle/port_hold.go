package lifecycle

import (
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// PortsHeld reports whether the ports of a removed instance must stay unused: their time has not run out, or a
// router, live or cut off, may still send a request to them.
func PortsHeld(hold *model.PortHold, routers Routers, now time.Time) bool {
	if hold.Until != nil {
		until := hold.Until.AsTime()
		return model.Waiting(until.Add(-takenPortHold), until, now)
	}
	return slices.ContainsFunc(routers, func(r Router) bool {
		//mutant:no-hold-for-lost-router
		lostFirst := r.LostAt <= hold.CarriedAt
		if r.LostAt != 0 && lostFirst {
			return false // It was sent no table that had the instance.
		}
		// An orphan's hold has no CarriedAt, and only lost commits could say which proxies had it.
		mayHaveOrphan := r.Proxy && hold.CarriedAt == 0 && r.Applied == 0
		return !r.isPast(hold.UnroutedAt, hold.App) || mayHaveOrphan || r.Busy[hold.Instance]
	})
}
