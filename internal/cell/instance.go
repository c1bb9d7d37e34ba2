package cell

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/jsonfile"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

// instance is an instance or a task on this cell. One goroutine launches or adopts it, supervises it, and cleans up.
type instance struct {
	logs.Source
	agent  *agent
	log    *slog.Logger
	runner Runner
	// adopted says that an earlier agent launched it.
	adopted bool
	// countsFor is its app, or is empty for a task that has none: a task's App only names its output. a.mu guards it.
	countsFor string
	// wake says that the desired state has changed.
	wake chan struct{}
	// known is closed once the instance has a report, and ended once that is its last.
	known, ended chan struct{}
	// stored is closed once the server has its latest report.
	stored <-chan struct{}
	// secrets are the values that it was started with.
	secrets []*model.Secret
	// running is its note as it was when this agent began to supervise it. It is nil until then, after its end, and
	// if that is lost.
	running atomic.Pointer[note]

	mu      sync.Mutex
	desired desiredState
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

// instance returns nil if the agent has none with this ID.
func (a *agent) instance(id string) *instance {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.instances[id]
}

func (in *instance) setDesired(d desiredState) {
	in.mu.Lock()
	defer in.mu.Unlock()
	d.roster = cmp.Or(d.roster, in.desired.roster)
	in.desired = d
	wait.Poke(in.wake)
}

func (in *instance) getDesired() desiredState {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.desired
}

// restore reads the note of an instance of an earlier agent, and claims its ports and its volume. It needs a.mu.
func (in *instance) restore(record keeper.Record) note {
	var n note
	err := jsonfile.Read(in.agent.folder.note(in.Instance), &n)
	if err != nil && !record.Ended {
		// It cannot be probed, so the server had better replace it. It runs on until it may stop.
		in.log.Error("cannot read the note of an instance", "error", err)
		n = note{}
		n.Health.set(apiv1.Condition_CONDITION_NOT_LIVE, "its cell has lost the note of how to probe it")
	}
	if n.Task || err != nil {
		in.countsFor = n.Variables["BELAY_APP"]
	}
	// The runner does not depend on the note, which is removed as soon as the instance ends.
	_, noProgram := os.Stat(string(in.agent.folder.program(in.Instance)))
	in.adopted = true
	in.runner = in.newRunner(record.HasContainer(), noProgram == nil)
	// An instance that has ended may still have its ports, until its runner frees them.
	if !record.Ended || record.HasContainer() {
		in.agent.ports.claim(in.Instance, n.Reserved.Ports)
		in.agent.filter.adopt(in.Instance, n.Filtered)
	}
	// A member that has ended may have left a hook running, and an instance with no note may be a member.
	noteLost := n.Setting.Dir == "" && !record.Ended
	if n.isMember() || noteLost {
		in.agent.volumes.Hold(in.Source, n.Member.Volume)
	}
	return n
}

// adopt supervises an instance of an earlier agent until it ends.
func (in *instance) adopt(ctx context.Context, record keeper.Record, n note) {
	n.restoreSecrets(record)
	in.secrets = startedWith(record.Secrets, n)
	in.agent.workers.Go(func() { in.runner.start(ctx, record) })
	if in.supervise(ctx, n, record) {
		in.cleanUp(ctx)
	}
}

func (in *instance) publish(report *apiv1.InstanceReport) {
	report.Id = in.Instance
	report.App = in.App
	report.Index = in.Index
	report.Reason = truncate(report.GetReason(), maxReason)
	report = redact(report, in.secrets)
	first := in.stored == nil
	in.stored = in.agent.reports.set(report)
	if first {
		close(in.known)
	}
}
