package cell

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

const releasedEarly = "it was released before it started"

// instance has one goroutine, which launches or adopts it, tends it, and retires it.
type instance struct {
	logs.Source
	agent *agent
	log   *slog.Logger
	// countsFor is its app, or is empty for a task that has none: a task's App only names its output. a.mu guards it.
	countsFor string
	// wake says that the order has changed.
	wake chan struct{}
	// known is closed once the instance has a report, and ended once that is its last.
	known, ended chan struct{}
	// stored is closed once the server has its latest report.
	stored <-chan struct{}
	// contained says that it may have a container, and unbegun why that could not be started.
	contained bool
	unbegun   atomic.Pointer[string]
	// secrets are the values that it was started with.
	secrets []*model.Secret

	mu       sync.Mutex
	order    order
	setting  *process.Setting // Nil until it runs.
	keptRoot bool             // That of its note, once it runs.
}

// newInstance needs a.mu.
func (a *agent) newInstance(source logs.Source) *instance {
	in := &instance{
		Source:    source,
		countsFor: source.App,
		agent:     a,
		log:       a.Log.With("app", source.App, "index", source.Index, "instance", source.Instance),
		wake:      make(chan struct{}, 1),
		known:     make(chan struct{}),
		ended:     make(chan struct{}),
	}
	a.instances[source.Instance] = in
	return in
}

func (in *instance) tell(o order) {
	in.mu.Lock()
	defer in.mu.Unlock()
	o.roster = cmp.Or(o.roster, in.order.roster)
	in.order = o
	wait.Poke(in.wake)
}

func (in *instance) ordered() order {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.order
}

// remember reads the note of an instance of an earlier agent, and claims its ports and its volume. It needs a.mu.
func (in *instance) remember(record keeper.Record) note {
	n, err := in.agent.folder.readNote(in.Instance)
	if err != nil && !record.Ended {
		// It cannot be probed, so the server had better replace it. It runs on until it is released.
		in.log.Error("cannot read the note of an instance", "error", err)
		n = note{
			Health: health{
				Condition: apiv1.Condition_CONDITION_NOT_LIVE,
				Reason:    "its cell has lost the note of how to probe it",
			},
		}
	}
	if n.Task || err != nil {
		in.countsFor = n.Variables["BELAY_APP"]
	}
	in.contained = record.Contained()
	if !record.Ended || in.contained {
		in.agent.ports.claim(in.Instance, n.Room.Ports)
		in.agent.filter.adopt(in.Instance, n.Guarded)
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
	in.secrets = startedWith(record, n)
	if record.IsInit() && container.Waits(record.Leader) {
		in.agent.workers.Go(func() { in.begin(ctx, record) })
	}
	if (&tender{instance: in, note: n, record: record, adopted: true, unverified: true}).tend(ctx) {
		in.retire(ctx)
	}
}

func (in *instance) publish(report *apiv1.InstanceReport) {
	report.Id, report.App, report.Index = in.Instance, in.App, in.Index
	report.Reason = clip(report.GetReason(), maxReason)
	report = redact(report, in.secrets)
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
	if in.unpublish() {
		in.agent.ports.release(in.Instance)
	}
	in.agent.filter.release(in.Instance)
	in.agent.volumes.release(in.Source)
	in.publish(report)
	close(in.ended)
}

// finish reports the end that the keeper has recorded.
func (in *instance) finish(record keeper.Record, n note, attempt *apiv1.AttemptReport) {
	report := &apiv1.InstanceReport{
		Condition: apiv1.Condition_CONDITION_EXITED,
		Pid:       int32(record.Leader.PID),
		Attempt:   attempt,
	}
	switch {
	case record.Interrupted != "":
		report.Condition, report.Reason = apiv1.Condition_CONDITION_INTERRUPTED, record.Interrupted
	case record.Failure != "":
		report.Reason = record.Failure
	case record.Exit == nil:
		report.Reason = "ended with an unknown exit code, because its keeper had been killed"
	case endedWithItsChildren(record):
		report.Reason = "has no handler for its stop signal, so it was ended once it had no children"
	default:
		report.Reason = record.Exit.String()
	}
	if record.Exit != nil {
		report.ExitCode = new(int32(record.Exit.Code))
	}
	report.Killed = record.Killed
	if record.Interrupted == "" {
		in.addOutcome(report)
	}
	if report.GetKilled() {
		in.tellOfKill(report, record, n)
	}
	if record.Interrupted == "" && record.RanOut {
		blameMemory(report, n)
		in.agent.figures.oomKills.Add(1)
		in.log.Warn("an instance was killed at its memory limit", "limit", record.MemoryLimit)
	}
	if record.Leader.PID != 0 {
		in.agent.figures.exits.Add(1)
	}
	in.log.Debug("an instance has ended", "detail", report.GetReason())
	if record.Interrupted == "" && (record.KillAt == 0 || n.Health.failed() || n.Task) {
		report.Output = in.lastOutput()
		blameUser(report, n)
	}
	in.end(report)
}

func (in *instance) lastOutput() []string {
	lines, err := logs.Last(in.agent.folder.logs(), in.Source, maxOutputLines)
	if err != nil {
		in.log.Warn("cannot read the output of an instance", "error", err)
	}
	return excerpt(lines)
}

// retire removes an ended instance's files at once. Its record and its result stay until the server has stored the end
// and no longer assigns it, so that it is neither lost nor spawned again.
func (in *instance) retire(ctx context.Context) {
	a := in.agent
	if safeName().MatchString(in.Instance) {
		a.folder.clear(in.Instance, a.Log)
	}
	var unnoted error
	if safeName().MatchString(in.Instance) && !a.spent.has(in.Instance) {
		a.withDisk(func() { unnoted = a.spent.add(in.Instance) })
	}
	for stored := in.stored; ; {
		select {
		case <-stored:
			stored = nil
			in.removeContainer(ctx)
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
			if safeName().MatchString(in.Instance) {
				a.folder.forget(in.Instance, a.Log)
			}
			return
		}
	}
}
