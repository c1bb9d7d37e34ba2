package cell

import (
	"context"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/files"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// A Runner does all that differs between the ways to run one instance: as a plain process, in a container, or as a
// program of several steps. Each has its own files, whose names begin with runner_. Only newRunner chooses one.
//
// The keeper owns the instance's processes under every runner. It signals them and enforces their limits, as
// startup.launch tells it to.
type Runner interface {
	// A new instance goes through these steps in order. An adopted one begins at start.

	// fetch gets what the instance runs from, which may take minutes.
	fetch(ctx context.Context, s *startup) error
	// place decides the instance's user, folders and variables. It changes nothing on the machine.
	place(s *startup) error
	// create makes what the instance runs in. Its files and its volume exist by then.
	create(ctx context.Context, s *startup) error
	// setCommand gives the launch the command that the keeper spawns, if there is one.
	setCommand(s *startup) error
	// start lets an instance run that the keeper has recorded, unless it runs already.
	start(ctx context.Context, record keeper.Record)

	// monitor sends what it learns of the instance's health, until ctx ends. started is a process.Uptime.
	monitor(ctx context.Context, state savedState, started time.Duration, updates chan<- healthUpdate)
	// timeouts are how long the agent waits for the instance to be ready, and the keeper for it to stop.
	timeouts(state savedState, record keeper.Record) (start, stop time.Duration)
	// access says who may read the files and the volume of an instance that runs as this user.
	access(user *process.User) files.Access
	// localRoster gives the members' addresses as the instance reaches them.
	localRoster(roster *apiv1.Roster) *apiv1.Roster
	// setHosts has the instance resolve the names in a hosts file, if it has a resolver of its own.
	setHosts(state savedState, hosts []byte) error

	// reportExit describes the end that the keeper has recorded.
	reportExit(ctx context.Context, record keeper.Record) *apiv1.InstanceReport
	// outOfMemoryReason is the reason to report for an instance that was killed at this memory limit.
	outOfMemoryReason(limit int64) string
	// freePorts reports whether another instance may have the ports of this one, which has ended.
	freePorts() bool
	// remove removes what create made. It is called once the server has stored the instance's end.
	remove(ctx context.Context)
}

func (in *instance) newRunner(inContainer, isProgram bool) Runner {
	var host programHost = processRunner{commandRunner{in}}
	if inContainer {
		host = &containerRunner{commandRunner: commandRunner{in}, exists: in.adopted && in.agent.containers != nil}
	}
	if isProgram {
		return programRunner{host, in}
	}
	return host
}

// commandRunner has what the runners of a single command share: the agent probes the instance and keeps its time.
type commandRunner struct{ *instance }

func (r commandRunner) monitor(
	ctx context.Context, state savedState, started time.Duration, updates chan<- healthUpdate,
) {
	prober{r.agent, state, updates}.run(ctx, started)
}

func (commandRunner) timeouts(state savedState, record keeper.Record) (start, stop time.Duration) {
	if own := state.Checks.GetStopTimeout(); own != nil {
		return state.startTimeout(), own.AsDuration()
	}
	return state.startTimeout(), record.StopTimeout
}

func (r commandRunner) reportExit(_ context.Context, record keeper.Record) *apiv1.InstanceReport {
	report := exitReport(record)
	if report.GetKilled() {
		reason := r.logKill(record.StopTimeout)
		if record.Interrupted == "" {
			report.Reason = reason
		}
	}
	return report
}

func (commandRunner) outOfMemoryReason(limit int64) string {
	return "ran out of memory, and was killed; its memory_limit is " + model.FormatSize(limit)
}
