package cell

import (
	"cmp"
	"fmt"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/probe"
	"github.com/belay-run/belay/internal/cell/runner/program"
	"github.com/belay-run/belay/internal/core/model"
)

const (
	// quietStart is how long nothing is reported of a starting instance, so that a quick start costs the
	// server one commit.
	quietStart = time.Second
	// settleTime is how long an instance with no check must live to be ready.
	settleTime = 2 * time.Second
)

// health is what the probes have shown of a running instance. Its methods are pure.
type health struct {
	// Condition is unspecified during a quiet start.
	Condition apiv1.Condition `json:"condition"`
	Reason    string          `json:"reason,omitempty"`
	WasReady  bool            `json:"was_ready"`
	// Started is that of a program's status.
	Started bool `json:"started,omitzero"`
	// TimedOut says that it would still be ready, but for checks that timed out.
	TimedOut bool `json:"timed_out,omitzero"`
	// Host is the last with which its ready probe passed.
	Host string `json:"host,omitempty"`

	// problem is the last failure of the ready probe.
	problem                     string
	readyFailures, liveFailures int32
	// refusals are those of readyFailures that were no timeouts.
	refusals int32
}

// failed reports a condition that lasts until the instance exits.
func (h health) failed() bool {
	return h.Condition == apiv1.Condition_CONDITION_START_TIMEOUT || h.Condition == apiv1.Condition_CONDITION_NOT_LIVE
}

// reportedAs reports whether the server would be told the same of both.
func (h health) reportedAs(other health) bool {
	return h.Condition == other.Condition && h.Reason == other.Reason && h.Started == other.Started &&
		h.TimedOut == other.TimedOut
}

// afterReady takes in a check of the ready probe.
func (h health) afterReady(result probe.Result, p *model.Probe) health {
	if h.failed() {
		return h
	}
	h.problem = result.Problem
	if result.Problem == "" {
		h.Condition, h.Reason, h.WasReady, h.TimedOut = apiv1.Condition_CONDITION_READY, "", true, false
		h.Host, h.readyFailures, h.refusals = result.Host, 0, 0
		return h
	}
	limit := max(p.GetFailures(), 1)
	h.readyFailures = min(h.readyFailures+1, limit)
	if !result.TimedOut {
		h.refusals = min(h.refusals+1, limit)
	}
	if h.Condition == apiv1.Condition_CONDITION_NOT_READY || h.WasReady && h.readyFailures == limit {
		h.TimedOut = (h.TimedOut || h.Condition == apiv1.Condition_CONDITION_READY) && h.refusals < limit
		h.Condition, h.Reason = apiv1.Condition_CONDITION_NOT_READY, result.Problem
	}
	return h
}

// afterLive takes in a check of the liveness probe.
func (h health) afterLive(problem string, p *model.Probe) health {
	if problem == "" || h.failed() {
		h.liveFailures = 0
		return h
	}
	h.liveFailures++
	if h.liveFailures >= p.GetFailures() {
		h.Condition, h.Reason = apiv1.Condition_CONDITION_NOT_LIVE, "failed its liveness probe: "+problem
	}
	return h
}

// afterStatus takes in what a program's supervisor says.
func (h health) afterStatus(status program.Status) health {
	h.Started = h.Started || status.Started
	switch status.Phase {
	case program.Ready:
		return h.afterReady(probe.Result{}, nil)
	case program.NotReady:
		return h.afterReady(probe.Result{Problem: status.Reason, TimedOut: status.TimedOut}, nil)
	case program.StartTimeout:
		h.Condition, h.Reason = apiv1.Condition_CONDITION_START_TIMEOUT, status.Reason
	case program.NotLive:
		h.Condition, h.Reason = apiv1.Condition_CONDITION_NOT_LIVE, status.Reason
	case program.Ended: // The keeper is about to say so.
		h.problem = cmp.Or(h.problem, "it is stopping")
	}
	return h
}

// atAge takes in the passing of time, and returns the age at which that next matters, or zero.
func (h health) atAge(age, startTimeout time.Duration) (health, time.Duration) {
	problem := cmp.Or(h.problem, "its ready probe has not answered")
	switch {
	case h.WasReady || h.failed():
		return h, 0
	case age >= startTimeout:
		h.Condition, h.Reason = apiv1.Condition_CONDITION_START_TIMEOUT, fmt.Sprintf("was not ready within %s: %s",
			startTimeout, problem)
		return h, 0
	case age < quietStart:
		return h, min(quietStart, startTimeout)
	}
	h.Condition, h.Reason = apiv1.Condition_CONDITION_NOT_READY, problem
	return h, startTimeout
}

// eagerPause is the pause between checks of an instance that has never been ready. It adds about an eighth
// to a start, and grows with the number of instances that are starting, which need the processor more.
func eagerPause(p *model.Probe, age time.Duration, starting int64) time.Duration {
	cost, longest := 500*time.Microsecond, 250*time.Millisecond
	if p.GetCommand() != nil {
		cost, longest = 5*time.Millisecond, time.Second
	}
	return min(max(age/8, cost*time.Duration(max(starting, 4))), longest, p.GetEvery().AsDuration())
}
