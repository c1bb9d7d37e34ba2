package model

import "slices"

// Empty reports whether a command has nothing to run.
func (c *Command) Empty() bool { return len(c.GetArgs()) == 0 && c.GetShell() == "" }

// Commands lists a spec's own command, its release, its jobs, its hooks and its guards. Some may be nil.
func (s *Spec) Commands() []*Command {
	commands := []*Command{s.GetCommand(), s.GetRelease()}
	for _, job := range s.GetJobs() {
		commands = append(commands, job.GetCommand())
	}
	for _, hook := range s.GetStateful().GetHooks() {
		commands = append(commands, hook.GetCommand())
	}
	for _, guard := range s.GetStateful().Guards() {
		commands = append(commands, guard.Command)
	}
	return commands
}

// NamedCommand is a command with the name of its field in a manifest.
type NamedCommand struct {
	Name    string
	Command *Command
}

// Guards lists the guards that are set, in the order in which they run before a stop.
func (s *Stateful) Guards() []NamedCommand {
	return slices.DeleteFunc([]NamedCommand{
		{"stop_order", s.GetStopOrder()},
		{"may_stop", s.GetMayStop()},
		{"before_remove", s.GetBeforeRemove()},
		{"before_stop", s.GetBeforeStop()},
	}, func(c NamedCommand) bool { return c.Command == nil })
}
