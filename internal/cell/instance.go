package cell

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/runner/keeper"
	"github.com/belay-run/belay/internal/runner/output"
	"github.com/belay-run/belay/internal/runner/process"
	"github.com/belay-run/belay/internal/runner/program"
)

const releasedEarly = "it was released before it started"

// instance has one goroutine, which launches or adopts it, tends it, and retires it.
type instance struct {
	output.Source
	agent *agent
	log   *slog.Logger
	// wake says that the order has changed.
	wake chan struct{}
	// known is closed once the instance has a report, and ended once that is its last.
	known, ended chan struct{}
	// stored is closed once the server has its latest report.
	stored <-chan struct{}
	// ports are those that it has claimed.
	ports []int32

	mu      sync.Mutex
	order   order
	setting *process.Setting // Nil until it runs.
}

// newInstance needs a.mu.
func (a *agent) newInstance(source output.Source) *instance {
	in := &instance{
		Source: source, agent: a, log: a.Log.With("app", source.App, "index", source.Index, "instance", source.Instance),
		wake: make(chan struct{}, 1), known: make(chan struct{}), ended: make(chan struct{}),
	}
	a.instances[source.Instance] = in
	return in
}

func (in *instance) tell(o order) {
	in.mu.Lock()
	defer in.mu.Unlock()
	o.roster = cmp.Or(o.roster, in.order.roster)
	in.order = o
	poke(in.wake)
}

func (in *instance) ordered() order {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.order
}

// launch spawns a new instance and sees it to its end.
func (in *instance) launch(ctx context.Context) {
	a := in.agent
	var n note
	var launch *keeper.Launch
	reachable := in.awaitProxy(ctx)
	if reachable {
		done, obtained := in.obtain(ctx)
		a.withDisk(func() {
			if obtained && ctx.Err() == nil {
				n, launch = in.prepare(context.WithoutCancel(ctx))
			}
		})
		done()
	}
	if launch != nil {
		record, err := a.keeper.Start(ctx, *launch)
		if err != nil {
			return
		}
		if !(&tender{instance: in, note: n, record: record}).tend(ctx) {
			return
		}
	}
	in.retire(ctx)
}

// prepare does all that comes before the spawn, or concludes the instance.
func (in *instance) prepare(ctx context.Context) (note, *keeper.Launch) {
	a := in.agent
	// The order is read again afterwards, so a run that a new server was not told of is never spawned.
	if key := in.ordered().assignment.GetTask().GetKey(); key != "" {
		if err := a.spent.add(key); err != nil {
			in.conclude(apiv1.Condition_CONDITION_EXITED, "cannot note that the task has run: "+err.Error())
			return note{}, nil
		}
	}
	o := in.ordered()
	if o.assignment == nil || o.assignment.GetReleased() {
		in.conclude(apiv1.Condition_CONDITION_EXITED, releasedEarly)
		return note{}, nil
	}
	in.ports = o.assignment.GetPorts()
	if port, holder := a.ports.claim(in.Instance, in.ports); holder != "" {
		in.conclude(apiv1.Condition_CONDITION_PORT_TAKEN, fmt.Sprintf("instance %s has port %d on %s", holder, port, a.IP))
		return note{}, nil
	}
	if port, taken := takenPort(a.IP, o.assignment.GetPorts()); taken && !o.assignment.GetMember().GetStandIn() {
		in.conclude(apiv1.Condition_CONDITION_PORT_TAKEN, fmt.Sprintf("another program has port %d on %s", port, a.IP))
		return note{}, nil
	}
	o.spec = program.WithStandIns(o.spec)
	n, err := a.describe(o.assignment, o.spec, o.secrets)
	n.follow(o)
	n.Room = room{Ports: in.ports, Memory: o.spec.GetMemory(), Task: o.assignment.GetTask().GetId()}
	if err == nil {
		err = a.folder.furnish(in.Instance, n, o.spec)
	}
	if source := o.spec.GetSource(); err == nil && source != nil {
		err = a.sources.unpack(ctx, source, n.Setting.Dir, n.Setting.User)
	}
	if err == nil && n.isMember() {
		err = in.furnishMember(o, n)
	}
	launch := &keeper.Launch{Source: in.Source, StopTimeout: o.spec.GetStopTimeout().AsDuration(), Unwritten: n.secretEnv}
	switch {
	case err != nil:
	case n.Member.StandIn:
		launch.Command, err = n.command(standIn)
	case n.Program:
		err = a.supervise(launch, o, n)
	default:
		launch.Command, err = n.command(o.spec.GetCommand())
	}
	if err == nil {
		err = a.folder.writeNote(in.Instance, n)
	}
	if err != nil {
		in.conclude(apiv1.Condition_CONDITION_EXITED, err.Error())
		return note{}, nil
	}
	return n, launch
}

// remember reads the note of an instance of an earlier agent, and claims its ports and its volume.
func (in *instance) remember(record keeper.Record) note {
	n, err := in.agent.folder.readNote(in.Instance)
	if err != nil && !record.Ended {
		// It cannot be probed, so the server had better replace it. It runs on until it is released.
		in.log.Error("cannot read the note of an instance", "error", err)
		n = note{Health: health{Condition: apiv1.Condition_CONDITION_NOT_LIVE, Reason: "its cell has lost the note of how to probe it"}}
	}
	if !record.Ended {
		in.ports = n.Room.Ports
		in.agent.ports.claim(in.Instance, in.ports)
	}
	// A member that has ended may have left an attempt.
	if n.isMember() || n.Setting.Dir == "" && !record.Ended {
		in.agent.volumes.hold(in.Source, n.Member.Volume)
	}
	return n
}

// adopt sees an instance of an earlier agent to its end.
func (in *instance) adopt(ctx context.Context, record keeper.Record, n note) {
	n.recall(record)
	if (&tender{instance: in, note: n, record: record, adopted: true, unverified: true}).tend(ctx) {
		in.retire(ctx)
	}
}

func (in *instance) publish(report *apiv1.InstanceReport) {
	report.Id, report.App, report.Index = in.Instance, in.App, in.Index
	report.Reason = clip(report.GetReason(), maxReason)
	first := in.stored == nil
	in.stored = in.agent.reports.set(report)
	if first {
		close(in.known)
	}
}

// conclude reports the end of an instance that has no process.
func (in *instance) conclude(condition apiv1.Condition, reason string) {
	in.end(&apiv1.InstanceReport{Condition: condition, Reason: reason})
}

func (in *instance) end(report *apiv1.InstanceReport) {
	in.agent.ports.release(in.Instance, in.ports)
	in.agent.volumes.release(in.Source)
	in.publish(report)
	close(in.ended)
}

// finish reports the end that the keeper has recorded.
func (in *instance) finish(record keeper.Record, h health, attempt *apiv1.AttemptReport) {
	report := &apiv1.InstanceReport{Condition: apiv1.Condition_CONDITION_EXITED, Pid: int32(record.Leader.PID), Attempt: attempt}
	switch {
	case record.Interrupted != "":
		report.Condition, report.Reason = apiv1.Condition_CONDITION_INTERRUPTED, record.Interrupted
	case record.Failure != "":
		report.Reason = record.Failure
	case record.Exit == nil:
		report.Reason = "ended with an unknown exit code, because its keeper had been killed"
	default:
		report.Reason = record.Exit.String()
	}
	if record.Exit != nil {
		report.ExitCode = new(int32(record.Exit.Code))
	}
	if record.Interrupted == "" {
		in.addOutcome(report)
	}
	if record.Interrupted == "" && (record.KillAt == 0 || h.failed() || in.ordered().assignment.GetTask() != nil) {
		report.Output = in.lastOutput()
	}
	in.end(report)
}

func (in *instance) lastOutput() []string {
	lines, err := output.Last(in.agent.folder.logs(), in.Source, maxOutputLines)
	if err != nil {
		in.log.Warn("cannot read the output of an instance", "error", err)
	}
	return excerpt(lines)
}

// retire removes an ended instance's files at once. Its record and its result stay until the server has stored the end
// and no longer assigns it, so that it is neither lost nor spawned again.
func (in *instance) retire(ctx context.Context) {
	a := in.agent
	if safeName.MatchString(in.Instance) {
		a.folder.clear(in.Instance, a.Log)
	}
	var unnoted error
	if safeName.MatchString(in.Instance) && !a.spent.has(in.Instance) {
		a.withDisk(func() { unnoted = a.spent.add(in.Instance) })
	}
	for stored := in.stored; ; {
		select {
		case <-stored:
			stored = nil
		case <-in.wake:
		case <-ctx.Done():
			return
		}
		a.mu.Lock()
		gone := stored == nil && in.stored != nil && in.ordered().unassigned()
		if gone {
			delete(a.instances, in.Instance)
			a.reports.drop(in.Instance)
		}
		a.mu.Unlock()
		if gone && unnoted != nil {
			in.log.Warn("cannot note that an instance has ended, so its marker stays", "error", unnoted)
			return
		}
		if gone {
			a.keeper.Forget(in.Instance)
			if safeName.MatchString(in.Instance) {
				a.folder.forget(in.Instance, a.Log)
			}
			return
		}
	}
}
