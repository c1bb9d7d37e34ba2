package control

import (
	"context"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/operations"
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
// Parts that are still heard are given the time to prove silent. If some do not, the others are forgotten all the
// same, and the error says so: a dead cell may share its name with a live router.
func (c *Controller) Forget(ctx context.Context, name string, discard ...string) (Forgotten, error) {
	found, err := c.forget(ctx, name, discard, false)
	if err == nil && found.anyHeard() {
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
	case found.anyHeard():
		return Forgotten{}, found.refusal(name)
	default:
		return Forgotten{Cell: found.silentCell != nil, Routers: int32(len(found.silentRouters))}, nil
	}
}

// namesakes are the cell and the routers of one name.
type namesakes struct {
	silentCell    *model.Cell
	silentRouters []*model.Router
	cellHeard     bool
	// heardTokens has the tokens of those that are not silent.
	heardTokens set
}

func (n namesakes) anyHeard() bool  { return len(n.heardTokens) > 0 }
func (n namesakes) anySilent() bool { return n.silentCell != nil || len(n.silentRouters) > 0 }

func (n namesakes) refusal(name string) error {
	var done string
	if n.silentCell != nil {
		done = "the cell " + name + " is forgotten, but "
	} else if n.anySilent() {
		done = "the silent routers of that name are forgotten, but "
	}
	if n.cellHeard {
		return refusal.Conflict("%sthe cell %s was heard from in the last %s; drain it, and stop it first",
			done, name, machines.ForgetAfter)
	}
	return refusal.Conflict("%sthe router %s was heard from in the last %s; stop it first",
		done, name, machines.ForgetAfter)
}

// findNamesakes counts a drained cell as silent, unless its exit would take a router along.
func (c *Controller) findNamesakes(tx *state.Tx, name string) namesakes {
	found, cell := namesakes{heardTokens: set{}}, tx.Cell(name)
	for router := range tx.Routers() {
		switch {
		case router.Name != name || router.Proxy && cell != nil: // A proxy goes with its cell.
		case c.Machines.RouterSilent(router, tx.Now):
			found.silentRouters = append(found.silentRouters, router)
		default:
			found.heardTokens[router.Owner] = true
		}
	}
	switch {
	case cell == nil:
	case c.Machines.CellSilent(cell, tx.Now) || cell.Cordoned && tx.Load(name).Idle() &&
		!found.heardTokens[cell.Owner]:
		found.silentCell = cell
	default:
		found.cellHeard, found.heardTokens[cell.Owner] = true, true
	}
	return found
}

// forget removes what is silent of a name. Unless partly is set, it changes nothing while any of it is heard.
func (c *Controller) forget(ctx context.Context, name string, discard []string, partly bool) (namesakes, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (namesakes, error) {
		found := c.findNamesakes(tx, name)
		if err := members.CheckForget(tx.Snapshot, name, discard); err != nil {
			return found, err
		}
		if found.anyHeard() && (!partly || !found.anySilent()) {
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
			if t.Machine == name && name != "" && !found.heardTokens[t.Id] {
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

func (c *Controller) forgetCell(tx *state.Tx, cell *model.Cell) {
	for _, name := range workload.AppsOn(tx.Snapshot, cell.Name) {
		app := tx.App(name)
		store(tx, app, workload.Of(app).Forget(c.world(tx), cell.Name))
	}
	// Should the machine join again, it reports its volumes.
	for _, volume := range slices.Collect(tx.VolumesOn(cell.Name)) {
		tx.Delete(volume)
		tx.Emit(members.VolumeEvent("forgotten", volume))
	}
	c.forgetRuns(tx, cell.Name)
	for _, proxy := range slices.Collect(tx.ProxiesOn(cell.Name)) {
		c.Machines.RemoveRouter(tx, proxy, "router.forgotten")
	}
	for _, stray := range slices.Collect(tx.StraysOn(cell.Name)) {
		removeStray(tx, cell, stray, "its cell was forgotten")
	}
	c.Operations.Supersede(tx, operations.RunningOn(tx.Snapshot, cell.Name, operations.Uncordon), "a forget")
	c.Machines.ForgetCell(tx, cell)
}

// forgetRuns drops the processes of a cell that will not return. Their tasks then fail.
func (c *Controller) forgetRuns(tx *state.Tx, cell string) {
	for _, run := range slices.Collect(tx.RunsOn(cell)) {
		tx.Delete(run)
		c.agenda.dueTasks[run.Task] = true
	}
}
