package lifecycle

// suspectSilent starts a replacement for an instance whose cell is lost. The instance stays routed, since
// it may be only the agent that is silent. No surge limits this.
func (p *planner) suspectSilent(s *slot) {
	if p.onLostCell(s.Current) {
		p.demote(s, suspect)
	}
}

// restoreSuspect keeps a suspect whose cell is back and has it ready, unless its replacement got there first.
func (p *planner) restoreSuspect(s *slot) {
	if s.Suspect.GetReady() && !s.Current.Ready && !p.onLostCell(s.Suspect) {
		p.restore(s, suspect)
	}
}

// Forget removes the instances of a cell that will not return from the app's given slots.
func Forget(w World, app App, cell string) Plan {
	p := newPlanner(w, app)
	for _, s := range p.slots {
		var ids []string
		for _, instance := range s.Instances() {
			if instance.Cell == cell {
				ids = append(ids, instance.Id)
			}
		}
		for _, id := range ids {
			wasCurrent := s.Current.GetId() == id
			if gone := p.remove(s, id); wasCurrent {
				p.createCurrent(s, gone)
			}
		}
	}
	return p.finish()
}
