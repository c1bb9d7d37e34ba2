package cell

import (
	"cmp"
	"fmt"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/probe"
	"github.com/belay-run/belay/internal/core/model"
)

// quietStart is how long nothing is reported of a starting instance, so that a quick start costs the
// server one commit.
const quietStart = time.Second

// health is what the probes have shown of a running instance. The rules in this file are pure.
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

// healthUpdate applies the result of one check.
type healthUpdate func(health) health

func (h *health) set(condition apiv1.Condition, reason string) {
	h.Condition = condition
	h.Reason = reason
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
		return health{
			Condition:    apiv1.Condition_CONDITION_READY,
			WasReady:     true,
			Started:      h.Started,
			Host:         result.Host,
			liveFailures: h.liveFailures,
		}
	}
	limit := max(p.GetFailures(), 1)
	h.readyFailures = min(h.readyFailures+1, limit)
	if !result.TimedOut {
		h.refusals = min(h.refusals+1, limit)
	}
	if h.Condition == apiv1.Condition_CONDITION_NOT_READY || h.WasReady && h.readyFailures == limit {
		h.TimedOut = (h.TimedOut || h.Condition == apiv1.Condition_CONDITION_READY) && h.refusals < limit
		h.set(apiv1.Condition_CONDITION_NOT_READY, result.Problem)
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
		h.set(apiv1.Condition_CONDITION_NOT_LIVE, "failed its liveness probe: "+problem)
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
		h.set(apiv1.Condition_CONDITION_START_TIMEOUT,
			fmt.Sprintf("was not ready within %s: %s", startTimeout, problem))
		return h, 0
	case age < quietStart:
		return h, min(quietStart, startTimeout)
	}
	h.set(apiv1.Condition_CONDITION_NOT_READY, problem)
	return h, startTimeout
}
