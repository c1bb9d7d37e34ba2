package control

import (
	"slices"

	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/state"
)

// followClock has everything looked at again once the clock has been set, since what was to wake it went by the old
// time.
func (c *Controller) followClock(tx *state.Tx) {
	if tx.ClockStep == 0 {
		return
	}
	c.agenda.primed = false
	for _, task := range slices.Collect(tx.Tasks()) {
		tx.Put(tasks.KeepTimeLeft(task, tx.ClockStep, tx.Now))
	}
}
