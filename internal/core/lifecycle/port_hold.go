package lifecycle

import (
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// PortsHeld reports whether a hold must stay: its time has not run out, or a router, live or cut off, may
// still send a request to its ports.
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
		return !r.passed(hold.UnroutedAt, hold.App) || r.Proxy && hold.CarriedAt == 0 && r.Applied == 0 ||
			r.Busy[hold.Instance]
	})
}
