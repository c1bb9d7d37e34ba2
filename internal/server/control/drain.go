package control

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// Drain cordons a machine's cell, which makes each of its instances due for a handover, and has its routers
// turn outside load balancers away. Its members stop, and stay stopped unless their volume is among those to discard.
func (c *Controller) Drain(ctx context.Context, name string, allowDowntime bool, discard ...string) (uint64, error) {
	return Ask(ctx, c, func(tx *state.Tx) (uint64, error) {
		cell, err := findDrainable(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		if err := checkDiscards(tx.Snapshot, name, discard); err != nil {
			return 0, err
		}
		allow := allowDowntime || cell.GetAllowDowntime()
		if down := needDowntime(tx.Snapshot, name); len(down) > 0 && !allow {
			return 0, refuse(Conflict, "draining %s would take down %s; add --allow-downtime to go ahead",
				name, strings.Join(down, ", and "))
		}
		if cell != nil {
			setCordoned(tx, cell, true, allow)
		}
		c.setRoutersDrained(tx, name, true)
		c.supersede(tx, runningOn(tx.Snapshot, name, kindUncordon), "a drain")
		c.setDiscard(tx, name, true, func(volume string) bool { return slices.Contains(discard, volume) })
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
			c.endHold(tx, "the cell "+name+" was uncordoned")
		}
		c.setRoutersDrained(tx, name, false)
		c.supersede(tx, runningOn(tx.Snapshot, name, kindDrain), "an uncordon")
		c.setDiscard(tx, name, false, func(string) bool { return true })
		return beginOrJoin(tx, &model.Operation{
			Kind: kindUncordon,
			Cell: name,
			Apps: appsOf(membersOn(tx.Snapshot, name)),
		}), nil
	})
}

// findDrainable returns a machine's cell, or nil if it has only a router, or was drained as such.
func findDrainable(s *state.Snapshot, name string) (*model.Cell, error) {
	if s.Cell(name) == nil &&
		(slices.ContainsFunc(slices.Collect(s.Routers()),
			func(r *model.Router) bool { return r.Name == name && !r.Proxy }) ||
			slices.ContainsFunc(slices.Collect(s.Tokens()),
				func(t *model.Token) bool { return t.Machine == name && t.Drained })) {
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
		if router.Name != name || router.Proxy || drained == (router.DrainedAt != 0) {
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
	return appsOf(slices.AppendSeq(membersOn(s, cell), s.SlotsOn(cell)))
}

// needDowntime names the apps that a drain would take down, each with the reason.
func needDowntime(s *state.Snapshot, cell string) (apps []string) {
	for _, name := range appsOn(s, cell) {
		app := s.App(name)
		if app.Stateful {
			if members.NeedsDowntime(withSlots(s, app), cell) {
				apps = append(apps, name+", with no member that serves elsewhere")
			}
		} else if c := s.Slot(name, 0).GetCurrent(); c.GetCell() == cell && c.Ready &&
			lifecycle.NeedsDowntime(app, s.Revision(name, lifecycle.Meanwhile(app).Revision).Spec) {
			apps = append(apps, name+", with one instance and the recreate strategy")
		}
	}
	return apps
}
