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
	// running is its saved state as it was when this agent began to supervise it. It is nil until then, after its end,
	// and if that is lost.
	running atomic.Pointer[savedState]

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

// restore reads the saved state of an instance of an earlier agent, and claims its ports and its volume. It needs a.mu.
func (in *instance) restore(record keeper.Record) savedState {
	var state savedState
	err := jsonfile.Read(in.agent.folder.state(in.Instance), &state)
	if err != nil && !record.Ended {
		// It cannot be probed, so the server had better replace it. It runs on until it may stop.
		in.log.Error("cannot read the saved state of an instance", "error", err)
		state = savedState{}
		state.Health.set(apiv1.Condition_CONDITION_NOT_LIVE, "its cell has lost its state, and cannot probe it")
	}
	if state.Task || err != nil {
		in.countsFor = state.Variables["BELAY_APP"]
	}
	// The runner does not depend on the saved state, which is removed as soon as the instance ends.
	_, noProgram := os.Stat(string(in.agent.folder.program(in.Instance)))
	in.adopted = true
	in.runner = in.newRunner(record.HasContainer(), noProgram == nil)
	// An instance that has ended may still have its ports, until its runner frees them.
	if !record.Ended || record.HasContainer() {
		in.agent.ports.claim(in.Instance, state.Reserved.Ports)
		in.agent.filter.adopt(in.Instance, state.Filtered)
	}
	// A member that has ended may have left a hook running, and an instance with no saved state may be a member.
	stateLost := state.Setting.Dir == "" && !record.Ended
	if state.isMember() || stateLost {
		in.agent.volumes.Hold(in.Source, state.Member.Volume)
	}
	return state
}

// adopt supervises an instance of an earlier agent until it ends.
func (in *instance) adopt(ctx context.Context, record keeper.Record, state savedState) {
	state.restoreSecrets(record)
	in.secrets = startedWith(record.Secrets, state)
	in.agent.workers.Go(func() { in.runner.start(ctx, record) })
	if in.supervise(ctx, state, record) {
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
