package control

import (
	"context"
	"slices"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/state"
)

// JoinCell is the registry's JoinCell. If the cell has a new address, it also hands over the cell's instances, which
// routers have under the old one.
func (c *Controller) JoinCell(
	ctx context.Context, machine *model.Token, offer *model.Cell, known machines.Takeover,
) (machines.Takeover, error) {
	if err := machines.ValidateOffer(offer); err != nil {
		return machines.Takeover{}, err
	}
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (machines.Takeover, error) {
		old := tx.Cell(machine.Machine)
		takeover, err := c.Machines.JoinCell(tx, machine, offer, known)
		if old != nil && old.Ip != tx.Cell(old.Name).Ip {
			for _, slot := range slices.Collect(tx.SlotsOn(old.Name)) {
				app := tx.App(slot.App)
				store(tx, app, lifecycle.Restart(c.world(tx).World, lifecycle.App{
					App:   app,
					Slots: []*model.Slot{slot},
				}))
			}
		}
		return takeover, err
	})
}
