package model

// KnownReady is the rule by which belay says that an instance is ready: its cell reported that, and has not gone
// silent.
//
// Routing goes by the report alone, since it may be only the agent that is silent. The cell is nil for one of Diego's
// external cells, whose silence shows only in the role.
func KnownReady(reported bool, role Role, cell *Cell) bool {
	return reported && role != Role_ROLE_SUSPECT && !cell.GetLost()
}

// KnownReady reports whether the slot has an instance that takes requests and is known to be ready.
func (s *Slot) KnownReady(cell func(name string) *Cell) bool {
	for role, instance := range s.Instances() {
		if role != Role_ROLE_RETIRING && KnownReady(instance.Ready, role, cell(instance.Cell)) {
			return true
		}
	}
	return false
}
