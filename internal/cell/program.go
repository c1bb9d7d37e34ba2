package cell

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/cell/runner/program"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

// supervisorGrace is how long after stop_timeout the keeper kills a supervisor, which has killed its steps by then.
const supervisorGrace = 2 * time.Second

// usersOf finds the user of main's first step, and all who need to be let into the instance's folders. One
// that is unknown is left to fail its own step.
func usersOf(p *model.Program) (main *process.User, all []*process.User) {
	for i, name := range program.Users(p) {
		if name == "" {
			continue
		}
		user, _, _ := process.LookupUser(name)
		if i == 0 {
			main = user
		}
		if user != nil && user.UID != 0 &&
			!slices.ContainsFunc(all, func(other *process.User) bool { return other.UID == user.UID }) {
			all = append(all, user)
		}
	}
	return main, all
}

// supervise has a launch run a program's supervisor.
func (a *agent) supervise(launch *keeper.Launch, o order, n *note) (err error) {
	plan := program.Plan{
		Program:   o.spec.GetProgram(),
		Task:      n.Task,
		Scratch:   n.Setting.Dir,
		Cache:     a.folder.cache(),
		Env:       n.Setting.Env,
		Variables: n.Variables,
		Ports:     map[string]netip.AddrPort{},
		StartTimeout: o.spec.GetStartTimeout().
			AsDuration(),
		StopTimeout: launch.StopTimeout,
		StopSignal:  launch.StopSignal,
	}
	if box := n.Setting.Box; box != nil {
		plan.Box, plan.ImageUser = box, n.Setting.User
		if user, home, err := plan.Account(program.MainUser(plan.Program)); err == nil { // For exec.
			n.Setting.User, n.Setting.Dir = user, home
		}
	}
	if !n.Task {
		for i, name := range slices.Concat([]string{""}, o.spec.GetExtraPorts()) {
			plan.Ports[name] = netip.AddrPortFrom(a.IP, uint16(o.assignment.GetPorts()[i]))
		}
	}
	launch.StopTimeout += supervisorGrace
	launch.StopSignal = 0 // The supervisor is alone in its group, and takes SIGTERM.
	dir := a.folder.program(launch.Instance)
	launch.Command, err = dir.Prepare(plan, a.keeper.Binary())
	if err != nil {
		return fmt.Errorf("cannot write its program: %w", err)
	}
	return nil
}

// hear takes in the supervisor's status, and returns when to do so again if nothing else happens.
func (t *tender) hear() (again <-chan time.Time) {
	dir := t.agent.folder.program(t.Instance)
	if t.stopListening == nil {
		// While this fails, as with no descriptor to spare, the status is polled.
		t.stopListening, _ = dir.Listen(func() { wait.Poke(t.wake) })
	}
	status, err := dir.Status()
	if err == nil {
		t.unverified = false
		t.note.Health = t.note.Health.afterStatus(status)
	}
	if err != nil || t.stopListening == nil {
		return time.After(time.Second)
	}
	return nil
}

// addOutcome gives an exit's report the supervisor's own account, if it had one that left any.
func (in *instance) addOutcome(report *apiv1.InstanceReport) {
	switch status, err := in.agent.folder.program(in.Instance).Status(); {
	case err != nil:
		in.log.Error("cannot read how a program ended", "error", err)
		if report.GetExitCode() == 0 { // Without its result, it must not pass for a success.
			report.ExitCode, report.Reason = nil, "its cell cannot read how it ended"
		}
	case status.Phase == program.Ended:
		report.ExitCode, report.Reason, report.Result = new(int32(status.Code)), status.Reason, status.Result
		report.Killed = report.Killed || status.Killed
	}
}
