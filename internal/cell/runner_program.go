package cell

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/probe"
	"github.com/belay-run/belay/internal/cell/runner/program"
	"github.com/belay-run/belay/internal/core/model"
)

// supervisorGrace is how long after stop_timeout the keeper kills a program's supervisor process. That has killed its
// steps by then.
const supervisorGrace = 2 * time.Second

// programHost is a runner that can provide the place where a program's steps run.
type programHost interface {
	Runner
	// placeProgram is place for a program. create then makes that place with no command in it.
	placeProgram(s *startup) error
}

// programRunner runs a program of several steps, on the machine or in a container. The keeper spawns the program's
// supervisor process, which runs the steps and the checks, and keeps the timeouts that it was started with.
type programRunner struct {
	programHost
	in *instance
}

func (r programRunner) folder() program.Folder { return r.in.agent.folder.program(r.in.Instance) }

func (r programRunner) place(s *startup) error {
	s.state.Program = true
	if err := r.placeProgram(s); err != nil {
		return err
	}
	// These say how the program is reached from outside its container, if it has one.
	variables := s.state.Variables
	variables[model.OuterIP] = r.in.agent.IP.String()
	variables[model.InnerIP] = r.in.agent.IP.String()
	for name, address := range r.addresses(s) {
		variables[model.OuterPort(name)] = strconv.Itoa(int(address.Port()))
	}
	if _, set := s.spec.GetEnv()["PORT"]; set { // It may point at another of its ports.
		delete(s.fixedEnv, "PORT")
	}
	return nil
}

// addresses are those of the instance's ports, by name. The main one has no name.
func (r programRunner) addresses(s *startup) map[string]netip.AddrPort {
	names := slices.Concat([]string{""}, s.spec.GetExtraPorts())
	addresses := map[string]netip.AddrPort{}
	for i, port := range s.assignment.GetPorts() {
		addresses[names[i]] = netip.AddrPortFrom(r.in.agent.IP, uint16(port))
	}
	return addresses
}

func (r programRunner) setCommand(s *startup) (err error) {
	state := &s.state
	if ip := state.Container.IP; ip.IsValid() { // That was not known until create.
		state.Variables[model.InnerIP] = ip.String()
		if err := s.expandEnv(); err != nil {
			return err
		}
	}
	plan := program.Plan{
		Program:      s.spec.GetProgram(),
		Task:         state.Task,
		Scratch:      state.Setting.Dir,
		Container:    state.Setting.Container,
		Cache:        r.in.agent.folder.cache(),
		Env:          state.Setting.Env,
		Variables:    state.Variables,
		Ports:        r.addresses(s),
		StartTimeout: s.spec.GetStartTimeout().AsDuration(),
		StopTimeout:  s.launch.StopTimeout,
		StopSignal:   s.launch.StopSignal,
	}
	if plan.Container != nil {
		plan.ImageUser = state.Setting.User
		if user, home, err := plan.LookupUser(program.Users(plan.Program)[0]); err == nil { // For exec.
			state.Setting.User = user
			state.Setting.Dir = home
		}
	}
	s.launch.StopTimeout += supervisorGrace
	s.launch.StopSignal = 0 // The supervisor process is alone in its group, and takes SIGTERM.
	s.launch.Command, err = r.folder().Prepare(plan, r.in.agent.keeper.Binary())
	if err != nil {
		return fmt.Errorf("cannot write its program: %w", err)
	}
	return nil
}

func (r programRunner) monitor(ctx context.Context, _ savedState, _ time.Duration, updates chan<- healthUpdate) {
	r.folder().Watch(ctx, func(status program.Status) {
		deliver(ctx, updates, func(h health) health { return h.afterStatus(status) })
	})
}

// afterStatus takes in the status of a program.
func (h health) afterStatus(status program.Status) health {
	h.Started = h.Started || status.Started
	switch status.Phase {
	case program.Ready:
		return h.afterReady(probe.Result{}, nil)
	case program.NotReady:
		return h.afterReady(probe.Result{Problem: status.Reason, TimedOut: status.TimedOut}, nil)
	case program.StartTimeout:
		h.set(apiv1.Condition_CONDITION_START_TIMEOUT, status.Reason)
	case program.NotLive:
		h.set(apiv1.Condition_CONDITION_NOT_LIVE, status.Reason)
	case program.Ended: // The keeper is about to say so.
		h.problem = cmp.Or(h.problem, "it is stopping")
	}
	return h
}

func (programRunner) timeouts(_ savedState, record keeper.Record) (start, stop time.Duration) {
	return math.MaxInt64, record.StopTimeout
}

// reportExit prefers the supervisor process's own account, whose wording clients of the BBS API look for.
func (r programRunner) reportExit(_ context.Context, record keeper.Record) *apiv1.InstanceReport {
	report := exitReport(record)
	switch status, err := r.folder().Status(); {
	case record.Interrupted != "":
	case err != nil:
		r.in.log.Error("cannot read how a program ended", "error", err)
		if report.GetExitCode() == 0 { // Without its result, it must not pass for a success.
			report.ExitCode = nil
			report.Reason = "its cell cannot read how it ended"
		}
	case status.Phase == program.Ended:
		report.ExitCode = new(int32(status.Code))
		report.Reason = status.Reason
		report.Result = status.Result
		report.Killed = report.Killed || status.Killed
	}
	if report.GetKilled() {
		r.in.logKill(record.StopTimeout - supervisorGrace)
	}
	return report
}

// outOfMemoryReason has the wording that clients of the BBS API look for.
func (programRunner) outOfMemoryReason(int64) string { return "Exited with status 137 (out of memory)" }
