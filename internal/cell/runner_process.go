package cell

import (
	"cmp"
	"context"
	"os"
	"slices"
	"syscall"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/files"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/cell/runner/program"
	"github.com/belay-run/belay/internal/core/model"
)

// standIn is the command of a member's stand-in. It only waits, whatever PATH its spec sets.
var standIn = &model.Command{Shell: "PATH=" + defaultPath + ":$PATH; exec sleep 2147483647"}

// processRunner runs an instance as a plain process on the machine.
type processRunner struct{ commandRunner }

func (r processRunner) fetch(ctx context.Context, s *startup) error {
	if s.spec.GetSource() == nil {
		return nil
	}
	done, err := r.agent.sources.Fetch(ctx, s.spec.GetSource())
	if err == nil {
		s.cleanups = append(s.cleanups, done)
	}
	return err
}

func (r processRunner) place(s *startup) (err error) {
	state := &s.state
	var usersHome string
	if name := s.spec.GetUser(); name != "" {
		state.Setting.User, usersHome, err = process.LookupUser(name)
	} else {
		state.Setting.User, usersHome, err = r.agent.implicitUser(s.desiredState)
		state.ImplicitUser = state.Setting.User != nil
		state.KeptRoot = !state.ImplicitUser && r.agent.defaultUser(s.spec) != ""
	}
	if err != nil {
		return err
	}
	s.users = []*process.User{state.Setting.User}
	r.placeOnMachine(s)
	state.Setting.Dir = cmp.Or(s.spec.GetDir(), s.home.scratch())
	if state.ImplicitUser && !owns(state.Setting.User, usersHome) {
		usersHome = s.home.userHome()
		s.emptyDirs = append(s.emptyDirs, usersHome)
	}
	if usersHome != "" {
		s.baseEnv["HOME"] = usersHome
	}
	return nil
}

func (r processRunner) placeProgram(s *startup) error {
	s.spec = program.WithDefaultUsers(s.spec, r.agent.defaultUser(s.spec))
	s.state.Setting.User, s.users = usersOf(s.spec.GetProgram())
	r.placeOnMachine(s)
	s.state.Setting.Dir = s.home.scratch()
	s.baseEnv["HOME"] = s.home.scratch()
	return nil
}

// usersOf finds the user of main's first step, and all who need to be let into the instance's folders. One
// that is unknown is left to fail its own step.
func usersOf(p *model.Program) (main *process.User, all []*process.User) {
	for i, name := range program.Users(p) {
		user, _, _ := process.LookupUser(name)
		if i == 0 {
			main = user
		}
		same := func(other *process.User) bool { return other.UID == user.UID }
		if user != nil && user.UID != 0 && !slices.ContainsFunc(all, same) {
			all = append(all, user)
		}
	}
	return main, all
}

// placeOnMachine picks a home that all of the instance's users can reach.
func (r processRunner) placeOnMachine(s *startup) {
	a := r.agent
	s.home = a.folder.homeFor(r.Instance, s.users)
	s.state.StopSignal = s.stopSignal(syscall.SIGTERM)
	s.baseEnv = map[string]string{"PATH": defaultPath}
	for _, name := range []string{"PATH", "HOME", "LANG", "TZ"} {
		if value, ok := os.LookupEnv(name); ok {
			s.baseEnv[name] = value
		}
	}
	seen := view{home: s.home, ip: a.IP, ports: s.assignment.GetPorts()}
	if m := s.assignment.GetMember(); m != nil {
		seen.volume = a.volumes.Path(m.GetVolume(), r.access(s.state.Setting.User))
	}
	s.setVariables(a.Name, seen)
}

// create gives the instance its own copy of its source. That may take minutes, so it does not count against the
// agent's bound on disk writes, which running instances need for their saved states.
func (r processRunner) create(ctx context.Context, s *startup) error {
	if s.spec.GetSource() == nil {
		return nil
	}
	return r.whileWanted(ctx, func(ctx context.Context) error {
		return r.agent.sources.Unpack(ctx, s.spec.GetSource(), s.state.Setting.Dir, s.state.Setting.User)
	})
}

func (processRunner) setCommand(s *startup) (err error) {
	command := s.spec.GetCommand()
	if s.state.Member.StandIn {
		command = standIn
	}
	s.launch.Command, err = s.state.command(command)
	return err
}

func (processRunner) access(user *process.User) files.Access { return files.Access{User: user} }

// A process runs as soon as it is spawned, shares the machine's network, and leaves nothing but its home.

func (processRunner) start(context.Context, keeper.Record)           {}
func (processRunner) localRoster(roster *apiv1.Roster) *apiv1.Roster { return roster }
func (processRunner) setHosts(savedState, []byte) error              { return nil }
func (processRunner) freePorts() bool                                { return true }
func (processRunner) remove(context.Context)                         {}
