package lifecycle

import (
	"slices"
	"time"

	"github.com/belay-run/belay/internal/model"
)

// Router is a router process and the last that it confirmed.
type Router struct {
	*model.Router
	// Applied is the commit whose table it uses.
	Applied uint64
	// Busy holds the IDs of instances outside that table that still have requests in flight.
	Busy map[string]bool
	// LeftFor is the DrainedAt for which outside load balancers have left it.
	LeftFor uint64
}

// Routers are all router processes that have a record.
type Routers []Router

// passed reports whether the router can use no table from before a commit.
func (r Router) passed(seq uint64) bool { return r.Applied >= seq || r.JoinedAt >= seq && !r.Rejoined }

// Behind names the live routers that have not confirmed a commit.
func (rs Routers) Behind(seq uint64) []string {
	return rs.live(func(r Router) bool { return !r.passed(seq) })
}

// BusyWith names the live routers that have requests in flight to an instance that they dropped.
func (rs Routers) BusyWith(instance string) []string {
	return rs.live(func(r Router) bool { return r.Busy[instance] })
}

// Balanced reports whether an outside load balancer may still send traffic to a drained machine.
func (rs Routers) Balanced(machine string) bool {
	return len(rs.live(func(r Router) bool {
		return r.Name == machine && r.Health && r.DrainedAt != 0 && r.LeftFor != r.DrainedAt
	})) > 0
}

// Refusing reports whether a machine's router may still fail an outside load balancer's checks after an uncordon.
func (rs Routers) Refusing(machine string) bool {
	return len(rs.live(func(r Router) bool { return r.Name == machine && r.Health && r.Applied < r.UncordonedAt })) > 0
}

func (rs Routers) live(match func(Router) bool) []string {
	var names []string
	for _, r := range rs {
		if r.LostAt == 0 && match(r) {
			names = append(names, r.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names) // During an upgrade a machine has several.
}

// Held reports whether a hold must stay: its time has not run out, or a router, live or cut off, may
// still send a request to its ports.
func Held(hold *model.PortHold, routers Routers, now time.Time) bool {
	if hold.Until != nil {
		return now.Before(hold.Until.AsTime())
	}
	return slices.ContainsFunc(routers, func(r Router) bool {
		if r.LostAt != 0 && r.LostAt <= hold.CarriedAt {
			return false // It was sent no table that had the instance.
		}
		return !r.passed(hold.UnroutedAt) || r.Busy[hold.Instance]
	})
}
