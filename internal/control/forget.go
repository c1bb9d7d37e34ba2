package control

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/members"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// Forgotten is what Forget gave up on.
type Forgotten struct {
	Cell    bool
	Routers int32
}

// Forget gives up on the cell and the routers of a name, as far as they are silent, and revokes the tokens
// that then speak for nothing. A drained cell need not be silent, unless its exit would take a router along.
// The volumes that members have there must all be among those to discard.
func (c *Controller) Forget(ctx context.Context, name string, discard ...string) (Forgotten, error) {
	forgotten, err := c.forget(ctx, name, discard)
	if refusal, ok := errors.AsType[*RefusalError](err); !ok || refusal.Ground != Conflict {
		return forgotten, err
	}
	// It may have died just now. Only its silence can show that.
	select {
	case <-time.After(quietEnough):
		return c.forget(ctx, name, discard)
	case <-ctx.Done():
		return Forgotten{}, ctx.Err()
	}
}

func (c *Controller) forget(ctx context.Context, name string, discard []string) (Forgotten, error) {
	return Ask(ctx, c, func(tx *state.Tx) (Forgotten, error) {
		var forgotten Forgotten
		if err := checkForget(tx.Snapshot, name, discard); err != nil {
			return forgotten, err
		}
		quiet := func(heard time.Time) bool { return c.contacts.silence(heard, tx.Now) >= quietEnough }
		inUse := set{}
		for _, router := range slices.Collect(tx.Routers()) {
			switch {
			case router.Name != name || router.Proxy && tx.Cell(name) != nil: // A proxy goes with its cell.
			case router.LostAt != 0 || quiet(c.contacts.routers[router.Id].heard):
				c.removeRouter(tx, router, "router.forgotten")
				forgotten.Routers++
			default:
				inUse[router.Owner] = true
			}
		}
		switch cell := tx.Cell(name); {
		case cell == nil:
		case cell.Lost || quiet(c.contacts.cells[name].heard) || cell.Cordoned && tx.Load(name).Idle() && !inUse[cell.Owner]:
			c.forgetCell(tx, cell)
			forgotten.Cell = true
		default:
			inUse[cell.Owner] = true
		}

		revoked := false
		for _, t := range slices.Collect(tx.Tokens()) {
			if t.Machine == name && name != "" && !inUse[t.Id] {
				tx.Delete(t)
				revoked = true
			}
		}
		switch {
		case revoked:
			tx.Emit(&model.Event{Type: "machine.forgotten", Message: name})
		case forgotten != Forgotten{}:
		case len(inUse) > 0:
			return forgotten, refuse(Conflict, "%s was heard from in the last %s; drain it if it is a cell, and stop it first", name, quietEnough)
		default:
			return forgotten, refuse(NotFound, "there is no machine named %s; `belay cells` and `belay routers` list them", model.Quote(name))
		}
		return forgotten, nil
	})
}

func (c *Controller) forgetCell(tx *state.Tx, cell *model.Cell) {
	c.forgetMembers(tx, cell.Name)
	for _, slot := range slices.Collect(tx.SlotsOn(cell.Name)) {
		app := tx.App(slot.App)
		store(tx, app, lifecycle.Forget(c.world(tx), lifecycle.App{App: app, Slots: []*model.Slot{slot}}, cell.Name))
	}
	c.forgetRuns(tx, cell.Name)
	for _, proxy := range slices.Collect(tx.ProxiesOn(cell.Name)) {
		c.removeRouter(tx, proxy, "router.forgotten")
	}
	for _, stray := range slices.Collect(tx.StraysOn(cell.Name)) {
		removeStray(tx, cell, stray, "its cell was forgotten")
	}
	c.supersede(tx, runningOn(tx.Snapshot, cell.Name, kindUncordon), "a forget")
	tx.Delete(cell)
	tx.Emit(&model.Event{Type: "cell.forgotten", Cell: cell.Name})
	delete(c.contacts.cells, cell.Name)
}

// checkForget refuses to forget a cell on which a member that is still wanted has a volume that was not discarded.
func checkForget(s *state.Snapshot, cell string, discard []string) error {
	var flags []string
	for _, slot := range membersOn(s, cell) {
		if !slot.Member.Discard && !s.App(slot.App).Deleted && !slices.Contains(discard, slot.Member.Volume) {
			flags = append(flags, "--discard-volume "+slot.Name())
		}
	}
	if len(flags) > 0 {
		slices.Sort(flags)
		return refuse(Invalid, "members have their volumes on %s; to start them elsewhere without that data, add %s", cell, strings.Join(flags, " "))
	}
	return checkDiscards(s, cell, discard)
}

// forgetMembers drops the records of a cell's volumes. Should the machine join again, it reports them.
func (c *Controller) forgetMembers(tx *state.Tx, cell string) {
	for _, name := range appsOf(slices.AppendSeq(membersOn(tx.Snapshot, cell), tx.SlotsOn(cell))) {
		if app := tx.App(name); app.Stateful {
			storeMembers(tx, app, members.Forget(c.memberWorld(tx), withMembers(tx.Snapshot, app), cell))
		}
	}
	for _, volume := range slices.Collect(tx.VolumesOn(cell)) {
		tx.Delete(volume)
		announceVolume(tx, "forgotten", volume)
	}
}

// forgetRuns drops the processes of a cell that will not return. Their tasks then fail.
func (c *Controller) forgetRuns(tx *state.Tx, cell string) {
	for _, run := range slices.Collect(tx.RunsOn(cell)) {
		tx.Delete(run)
		c.agenda.dueTasks[run.Task] = true
	}
}
