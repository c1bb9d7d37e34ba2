package control

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Drain cordons a machine's cell, which makes each of its instances due for a handover, and has its routers
// turn outside load balancers away. Its members stop, and stay stopped unless their volume is among those to discard.
func (c *Controller) Drain(ctx context.Context, name string, allowDowntime bool, discard ...string) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		cell, err := findDrainable(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		if err := checkDiscards(tx.Snapshot, name, discard); err != nil {
			return 0, err
		}
		allow := allowDowntime || cell.GetAllowDowntime()
		if down := needDowntime(tx.Snapshot, name); len(down) > 0 && !allow {
			return 0, refusal.Conflict("draining %s would take down %s; add --allow-downtime to go ahead",
				name, strings.Join(down, ", and "))
		}
		if cell != nil {
			setCordoned(tx, cell, true, allow)
		}
		c.Machines.SetDrained(tx, name, true)
		c.Operations.Supersede(tx, operations.RunningOn(tx.Snapshot, name, operations.Uncordon), "a drain")
		c.setDiscard(tx, name, true, func(volume string) bool { return slices.Contains(discard, volume) })
		return operations.BeginOrJoin(tx, &model.Operation{
			Kind: operations.Drain,
			Cell: name,
			Apps: appsOn(tx.Snapshot, name),
		}), nil
	})
}

// Uncordon lets a machine take instances and traffic again, and calls off what is left of its drain.
func (c *Controller) Uncordon(ctx context.Context, name string) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		cell, err := findDrainable(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		if cell != nil {
			setCordoned(tx, cell, false, false)
			c.endHold(tx, "the cell "+name+" was uncordoned")
		}
		c.Machines.SetDrained(tx, name, false)
		c.Operations.Supersede(tx, operations.RunningOn(tx.Snapshot, name, operations.Drain), "an uncordon")
		c.setDiscard(tx, name, false, func(string) bool { return true })
		return operations.BeginOrJoin(tx, &model.Operation{
			Kind: operations.Uncordon,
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
	return lookup.Cell(s, name)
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
