package model

// TaskCommands lists what a spec runs as tasks: its release and its jobs.
func (s *Spec) TaskCommands() []*Command {
	commands := []*Command{s.GetRelease()}
	for _, job := range s.GetJobs() {
		commands = append(commands, job.GetCommand())
	}
	return commands
}

func (s *Spec) fillTaskDefaults() {}

func (v *validator) tasks(s *Spec) {
	if s.Release != nil || s.ReleaseTimeout != nil || len(s.Jobs) > 0 {
		v.refuse("spec", "remove them", "this version of belay has neither release nor jobs")
	}
}
