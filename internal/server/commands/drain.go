package commands

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Drain cordons a machine's cell, which makes each of its instances due for a handover, and has its routers
// turn outside load balancers away. Its members stop, and stay stopped unless their volume is among those to discard.
func (c Service) Drain(ctx context.Context, name string, allowDowntime bool, discard ...string) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		cell, err := findDrainable(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		if err := members.CheckDiscards(tx.Snapshot, name, discard); err != nil {
			return 0, err
		}
		allow := allowDowntime || cell.GetAllowDowntime()
		if err := workload.CheckDrain(tx.Snapshot, name); err != nil && !allow {
			return 0, err
		}
		if cell != nil {
			setCordoned(tx, cell, true, allow)
		}
		c.Machines.SetDrained(tx, name, true)
		c.Operations.SupersedeOn(tx, name, "a drain", operations.Uncordon)
		setDiscard(tx, name, true, func(volume string) bool { return slices.Contains(discard, volume) })
		return operations.BeginOrJoin(tx, &model.Operation{
			Kind: operations.Drain,
			Cell: name,
			Apps: workload.AppsOn(tx.Snapshot, name),
		}), nil
	})
}

// Uncordon lets a machine take instances and traffic again, and calls off what is left of its drain.
func (c Service) Uncordon(ctx context.Context, name string) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		cell, err := findDrainable(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		if cell != nil {
			setCordoned(tx, cell, false, false)
			endHold(tx, "the cell "+name+" was uncordoned")
		}
		c.Machines.SetDrained(tx, name, false)
		c.Operations.SupersedeOn(tx, name, "an uncordon", operations.Drain)
		setDiscard(tx, name, false, func(string) bool { return true })
		return operations.BeginOrJoin(tx, &model.Operation{
			Kind: operations.Uncordon,
			Cell: name,
			Apps: workload.AppsOf(members.OnCell(tx.Snapshot, name)),
		}), nil
	})
}

// findDrainable returns a machine's cell, or nil if it has only a router, or was drained when it had only that.
func findDrainable(s *state.Snapshot, name string) (*model.Cell, error) {
	isRouter := func(r *model.Router) bool { return r.Name == name && !r.Proxy }
	wasDrained := func(t *model.Token) bool { return t.Machine == name && t.Drained }
	known := slices.ContainsFunc(slices.Collect(s.Routers()), isRouter) ||
		slices.ContainsFunc(slices.Collect(s.Tokens()), wasDrained)
	if known {
		return s.Cell(name), nil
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

// setDiscard allows the members on a cell that pick chooses to leave their volumes, or takes that back.
func setDiscard(tx *state.Tx, cell string, allow bool, pick func(volume string) bool) {
	for _, slot := range members.OnCell(tx.Snapshot, cell) {
		if pick(slot.Member.Volume) {
			apps.PutSlot(tx, members.Discard(slot, allow))
		}
	}
}
