package control

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/placement"
	"github.com/belay-run/belay/internal/state"
)

// Drain cordons a machine's cell, which makes each of its instances due for a handover, and has its routers
// turn outside load balancers away.
func (c *Controller) Drain(ctx context.Context, name string, allowDowntime bool) (uint64, error) {
	return Ask(ctx, c, func(tx *state.Tx) (uint64, error) {
		cell, err := findDrainable(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		allow := allowDowntime || cell.GetAllowDowntime()
		if down := needDowntime(tx.Snapshot, name); len(down) > 0 && !allow {
			return 0, refuse(Conflict, "draining %s would take down %s, with one instance and the recreate strategy; add --allow-downtime to go ahead",
				name, strings.Join(down, ", "))
		}
		if cell != nil {
			setCordoned(tx, cell, true, allow)
		}
		c.setRoutersDrained(tx, name, true)
		c.supersede(tx, runningOn(tx.Snapshot, name, kindUncordon), "a drain")
		return beginOrJoin(tx, &model.Operation{Kind: kindDrain, Cell: name, Apps: appsOn(tx.Snapshot, name)}), nil
	})
}

// Uncordon lets a machine take instances and traffic again, and calls off what is left of its drain.
func (c *Controller) Uncordon(ctx context.Context, name string) (uint64, error) {
	return Ask(ctx, c, func(tx *state.Tx) (uint64, error) {
		cell, err := findDrainable(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		if cell != nil {
			setCordoned(tx, cell, false, false)
		}
		c.setRoutersDrained(tx, name, false)
		c.supersede(tx, runningOn(tx.Snapshot, name, kindDrain), "an uncordon")
		return beginOrJoin(tx, &model.Operation{Kind: kindUncordon, Cell: name}), nil
	})
}

// findDrainable returns a machine's cell, or nil if it has only a router, or was drained as such.
func findDrainable(s *state.Snapshot, name string) (*model.Cell, error) {
	if s.Cell(name) == nil && (slices.ContainsFunc(slices.Collect(s.Routers()), func(r *model.Router) bool { return r.Name == name }) ||
		slices.ContainsFunc(slices.Collect(s.Tokens()), func(t *model.Token) bool { return t.Machine == name && t.Drained })) {
		return nil, nil
	}
	return findCell(s, name)
}

func (c *Controller) setRoutersDrained(tx *state.Tx, name string, drained bool) {
	for _, t := range slices.Collect(tx.Tokens()) {
		if own := drained && tx.Cell(name) == nil; t.Machine == name && t.Drained != own {
			t = proto.CloneOf(t)
			t.Drained = own
			tx.Put(t)
		}
	}
	for _, router := range slices.Collect(tx.Routers()) {
		if router.Name != name || drained == (router.DrainedAt != 0) {
			continue
		}
		router = proto.CloneOf(router)
		if drained {
			router.DrainedAt = tx.Seq()
			c.putRouter(tx, router, "router.drained")
		} else {
			router.DrainedAt, router.UncordonedAt = 0, tx.Seq()
			c.putRouter(tx, router, "router.uncordoned")
		}
	}
}

func setCordoned(tx *state.Tx, cell *model.Cell, cordoned, allowDowntime bool) {
	if cell.Cordoned != cordoned {
		event := &model.Event{Type: "cell.uncordoned", Cell: cell.Name}
		if cordoned {
			event.Type = "cell.cordoned"
		}
		tx.Emit(event)
	}
	cell = proto.CloneOf(cell)
	cell.Cordoned, cell.AllowDowntime = cordoned, allowDowntime
	tx.Put(cell)
}

func runningOn(s *state.Snapshot, cell string, kind model.OperationKind) []*model.Operation {
	return slices.DeleteFunc(running(s, "", kind), func(op *model.Operation) bool { return op.Cell != cell })
}

func appsOn(s *state.Snapshot, cell string) []string {
	apps := set{}
	for slot := range s.SlotsOn(cell) {
		apps[slot.App] = true
	}
	return apps.sorted()
}

func needDowntime(s *state.Snapshot, cell string) []string {
	var apps []string
	for slot := range s.SlotsOn(cell) {
		app := s.App(slot.App)
		if slot.Current.GetCell() == cell && slot.Current.Ready && lifecycle.NeedsDowntime(app, s.Revision(app.Name, app.Revision).Spec) {
			apps = append(apps, app.Name)
		}
	}
	return apps
}

// Rebalance hands over the instances that would be placed better elsewhere.
func (c *Controller) Rebalance(ctx context.Context) (uint64, error) {
	return Ask(ctx, c, func(tx *state.Tx) (uint64, error) {
		for _, op := range running(tx.Snapshot, "", kindRebalance) {
			return op.Id, nil
		}
		w := c.world(tx)
		var slots []*model.Slot
		var residents []placement.Resident
		spreads := map[string]placement.Spread{}
		for app := range tx.Apps() {
			whole := withSlots(tx.Snapshot, app)
			spreads[app.Name] = spread(whole)
			for _, slot := range whole.Slots {
				if lifecycle.Movable(w, app, slot) {
					slots = append(slots, slot)
					residents = append(residents, placement.Resident{Request: requestFor(tx.Snapshot, slot), Cell: slot.Current.Cell})
				}
			}
		}

		apps := set{}
		for i, cell := range placement.Rebalance(offers(tx.Snapshot), spreads, residents) {
			if cell != "" {
				apps[slots[i].App] = true
				putSlot(tx, lifecycle.Move(slots[i], cell))
			}
		}
		return begin(tx, &model.Operation{Kind: kindRebalance, Apps: apps.sorted()}), nil
	})
}
