package commands

import (
	"context"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/orphans"
	"github.com/belay-run/belay/internal/server/state"
)

// Forgotten is what Forget gave up on.
type Forgotten struct {
	Cell    bool
	Routers int32
}

// Forget gives up on the cell and the routers of a name, and revokes the tokens that then speak for nothing. It
// succeeds only if nothing of that name is left. The volumes that members have there must all be among those to
// discard.
//
// Parts that sent a heartbeat lately get the time to prove silent. If some do not, the others are forgotten all
// the same, and the error says so: a dead cell may share its name with a live router.
func (c Service) Forget(ctx context.Context, name string, discard ...string) (Forgotten, error) {
	found, err := c.forget(ctx, name, discard, false)
	if err == nil && found.anyLive() {
		select {
		case <-time.After(machines.ForgetAfter):
			found, err = c.forget(ctx, name, discard, true)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	switch {
	case err != nil:
		return Forgotten{}, err
	case found.anyLive():
		return Forgotten{}, found.stillLive(name)
	default:
		return Forgotten{Cell: found.silentCell != nil, Routers: int32(len(found.silentRouters))}, nil
	}
}

// machineParts are the cell and the routers of one name.
type machineParts struct {
	silentCell    *model.Cell
	silentRouters []*model.Router
	cellLive      bool
	// liveTokens has the tokens of those that are not silent.
	liveTokens map[string]bool
}

func (p machineParts) anyLive() bool   { return len(p.liveTokens) > 0 }
func (p machineParts) anySilent() bool { return p.silentCell != nil || len(p.silentRouters) > 0 }

func (p machineParts) stillLive(name string) error {
	var done string
	if p.silentCell != nil {
		done = "the cell " + name + " is forgotten, but "
	} else if p.anySilent() {
		done = "the silent routers of that name are forgotten, but "
	}
	if p.cellLive {
		return refusal.Conflict("%sthe cell %s was heard from in the last %s; drain it, and stop it first",
			done, name, machines.ForgetAfter)
	}
	return refusal.Conflict("%sthe router %s was heard from in the last %s; stop it first",
		done, name, machines.ForgetAfter)
}

// findParts counts a drained cell as silent, unless its exit would take a router along.
func (c Service) findParts(tx *state.Tx, name string) machineParts {
	found := machineParts{liveTokens: map[string]bool{}}
	cell := tx.Cell(name)
	for router := range tx.Routers() {
		switch {
		case router.Name != name || router.Proxy && cell != nil: // A proxy goes with its cell.
		case c.Machines.RouterSilent(router, tx.Now):
			found.silentRouters = append(found.silentRouters, router)
		default:
			found.liveTokens[router.Owner] = true
		}
	}
	switch {
	case cell == nil:
	case c.Machines.CellSilent(cell, tx.Now), tx.Load(name).Drained(cell) && !found.liveTokens[cell.Owner]:
		found.silentCell = cell
	default:
		found.cellLive = true
		found.liveTokens[cell.Owner] = true
	}
	return found
}

// forget removes what is silent of a name. Unless partly is set, it changes nothing while any of it is live.
func (c Service) forget(ctx context.Context, name string, discard []string, partly bool) (machineParts, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (machineParts, error) {
		found := c.findParts(tx, name)
		if err := members.CheckForget(tx.Snapshot, name, discard); err != nil {
			return found, err
		}
		if found.anyLive() && (!partly || !found.anySilent()) {
			return found, nil
		}
		for _, router := range found.silentRouters {
			c.Machines.RemoveRouter(tx, router, "router.forgotten")
		}
		if found.silentCell != nil {
			c.forgetCell(tx, found.silentCell)
		}

		// A machine whose join was refused has left a token too.
		revoked := false
		for _, t := range slices.Collect(tx.Tokens()) {
			if t.Machine == name && name != "" && !found.liveTokens[t.Id] {
				tx.Delete(t)
				revoked = true
			}
		}
		if revoked {
			tx.Emit(&model.Event{Type: "machine.forgotten", Message: name})
		} else if !found.anySilent() {
			return found, refusal.NotFound("there is no machine named %s; `belay cells` and `belay routers` list them",
				model.Quote(name))
		}
		return found, nil
	})
}

func (c Service) forgetCell(tx *state.Tx, cell *model.Cell) {
	for _, name := range workload.AppsOn(tx.Snapshot, cell.Name) {
		app := tx.App(name)
		apps.PutPlan(tx, app, workload.Of(app).Forget(c.World(tx), cell.Name))
	}
	// Should the machine join again, it reports its volumes.
	for _, volume := range slices.Collect(tx.VolumesOn(cell.Name)) {
		tx.Delete(volume)
		tx.Emit(members.VolumeEvent("forgotten", volume))
	}
	// The reconciler fails the tasks of these runs.
	for _, run := range slices.Collect(tx.RunsOn(cell.Name)) {
		tx.Delete(run)
	}
	for _, proxy := range slices.Collect(tx.ProxiesOn(cell.Name)) {
		c.Machines.RemoveRouter(tx, proxy, "router.forgotten")
	}
	for _, orphan := range slices.Collect(tx.OrphansOn(cell.Name)) {
		orphans.Remove(tx, cell, orphan, "its cell was forgotten")
	}
	c.Operations.SupersedeOn(tx, cell.Name, "a forget", operations.Uncordon)
	c.Machines.ForgetCell(tx, cell)
}
