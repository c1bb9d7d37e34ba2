package control

import (
	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// emitInstanceEvent appends an event that says of its instance's readiness what a listing would.
func emitInstanceEvent(tx *state.Tx, event *model.Event) {
	instance := event.Instance
	instance.Ready = model.KnownReady(instance.Ready, instance.Role, tx.Cell(event.Cell))
	tx.Emit(event)
}

// announceReadiness tells of the instances whose readiness changes because their cell was lost or has returned. Current
// and suspect ones are left out, since they change their role, and that event says it.
func announceReadiness(tx *state.Tx, cell *model.Cell) {
	for slot := range tx.SlotsOn(cell.Name) {
		for role, instance := range slot.Instances() {
			keepsRole := role == model.Role_ROLE_OUTGOING || role == model.Role_ROLE_RETIRING
			if !keepsRole || !instance.Ready || instance.Cell != cell.Name {
				continue
			}
			event := lifecycle.InstanceEvent(slot, "instance.ready", instance, role)
			if cell.Lost {
				event.Type, event.Message = "instance.unready", "its cell is silent"
			}
			emitInstanceEvent(tx, event)
		}
	}
}
