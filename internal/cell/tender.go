package cell

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/probe"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

// verifyTime is how long the first report waits for the check of an adopted instance.
const verifyTime = time.Second

// tender looks after an instance while it runs.
type tender struct {
	*instance
	note   note
	record keeper.Record
	// unverified says that it was adopted, and has not been checked since.
	unverified bool
	adopted    bool
	stopping   bool
	warned     bool
	// probes is nil while none run.
	probes   *monitor
	reported health
	// stopListening is nil unless a supervisor's news wakes it.
	stopListening func()
	// upkeep is nil unless it is a member.
	upkeep   *upkeep
	attempts attempts
	// reportedAttempt is the ID of the attempt in its last report.
	reportedAttempt string
}

// tend reports whether the instance ended before ctx did.
func (t *tender) tend(ctx context.Context) bool {
	defer t.stopProbes()
	defer func() {
		if t.stopListening != nil {
			t.stopListening()
		}
	}()
	if setting := t.note.Setting; setting.Dir != "" {
		t.mu.Lock()
		t.setting, t.keptRoot = &setting, t.note.KeptRoot
		t.mu.Unlock()
	}
	t.attempts.instance = t.instance
	defer t.attempts.stop()
	if t.adopted {
		t.attempts.recall()
	}
	var mend <-chan time.Time
	if t.note.isMember() && !t.record.Ended {
		t.upkeep = t.newUpkeep(t.note, t.adopted)
		defer t.upkeep.ticker.Stop()
		mend = t.upkeep.ticker.C
	}
	var verifyBy <-chan time.Time
	if t.unverified {
		verifyBy = time.After(verifyTime)
	}
	for ctx.Err() == nil {
		var changed <-chan struct{}
		t.record, changed = t.agent.keeper.Watch(t.Instance)
		if t.record.Ended {
			t.attempts.stop()
			t.record = t.collectExit(ctx, t.record)
			if ctx.Err() != nil {
				return false
			}
			t.finish(t.record, t.note, t.attempts.Last.report())
			return true
		}
		t.obey()
		t.serveMember(ctx)
		var again <-chan time.Time
		if t.note.Program && !t.note.Task && !t.stopping {
			again = t.hear()
		}
		due := t.assess(verifyBy != nil)
		var ready, live <-chan probe.Result
		if t.stopping || t.note.Health.failed() || t.note.Program || t.note.Task || t.note.Member.StandIn {
			t.stopProbes()
		} else {
			if t.probes == nil {
				t.probes = t.agent.monitor(ctx, t.note, t.record.Started)
			}
			ready, live = t.probes.ready, t.probes.live
		}

		select {
		case result := <-ready:
			t.unverified = false
			t.note.Health = t.note.Health.afterReady(result, t.note.Checks.GetReady())
		case result := <-live:
			t.note.Health = t.note.Health.afterLive(result.Problem, t.note.Checks.GetLive())
		case <-verifyBy:
			verifyBy = nil
		case end := <-t.attempts.ends:
			t.attempts.settle(end)
		case <-mend:
			t.upkeep.check(t.ordered())
		case <-due:
		case <-again:
		case <-changed:
		case <-t.wake:
		case <-ctx.Done():
		}
	}
	return false
}

func (t *tender) stopProbes() {
	if t.probes != nil {
		t.probes.stop()
		t.probes = nil
	}
}

// obey carries out the server's order.
func (t *tender) obey() {
	o := t.ordered()
	before := t.note
	if t.note.follow(o) {
		t.saveNote()
	}
	if !t.note.probedLike(before) {
		t.stopProbes() // They start again, with the other check.
	}
	timeout := t.record.StopTimeout
	if own := t.note.Checks.GetStopTimeout(); own != nil && !t.note.Program {
		timeout = own.AsDuration()
	}
	if timeout != t.record.StopTimeout && t.record.KillAt == 0 && !t.stopping {
		t.agent.keeper.SetStopTimeout(t.Instance, timeout)
	}
	switch {
	case t.stopping:
	case t.record.KillAt != 0:
		t.stopping = true
	case o.stops(t.note):
		if o.unassigned() {
			t.log.Warn("stopping an instance that the server no longer has")
		}
		t.stopping = true
		t.agent.keeper.Stop(t.Instance, t.note.StopSignal, timeout)
	case o.unassigned() && !t.warned:
		t.warned = true
		t.log.Warn("keeping an instance that the server does not know, and reporting it", "pid", t.record.Leader.PID)
	}
}

// serveMember has a member's files follow an order, and only then its attempt.
func (t *tender) serveMember(ctx context.Context) {
	o := t.ordered()
	obstacle := errNoteLost
	if t.upkeep != nil {
		t.upkeep.follow(o)
		obstacle = t.upkeep.trouble
	}
	t.attempts.follow(ctx, o, t.note, obstacle)
}

var errNoteLost = errors.New("its cell has lost the note of the member's surroundings")

// assess reports any change of health, and returns when to assess again if nothing else happens.
func (t *tender) assess(mayWait bool) (due <-chan time.Time) {
	h := &t.note.Health
	attempted := t.attempts.Last.ID != t.reportedAttempt
	switch {
	case h.failed():
	case t.note.Task:
		h.Condition = apiv1.Condition_CONDITION_NOT_READY
	case t.note.Member.StandIn:
		h.Condition, h.Reason = apiv1.Condition_CONDITION_NOT_READY, "it only stands in for the member"
	case t.stopping && t.ordered().wanted():
		// The store has lost its release, and would have it routed.
		h.Condition, h.Reason = apiv1.Condition_CONDITION_NOT_READY, "it is stopping"
	case t.stopping && t.stored != nil && !attempted:
		return nil // The server asked for this, so a report would only cost it a commit.
	case t.stopping:
		if t.unverified {
			h.Condition, h.Reason = apiv1.Condition_CONDITION_NOT_READY, "it is stopping"
		}
	case t.unverified && mayWait:
		return nil
	case t.unverified:
		// It may have turned ready while there was no agent, so only a check can make it miss start_timeout.
	default:
		age := process.Uptime() - t.record.Started
		limit := t.note.startTimeout()
		if t.note.Program {
			limit = math.MaxInt64 // Its supervisor keeps the time.
		}
		var next time.Duration
		*h, next = h.atAge(age, limit)
		if next != 0 {
			due = time.After(next - age)
		}
	}
	// The first report must mention an adopted instance, however young, and an attempt's end waits for nothing.
	if h.Condition == apiv1.Condition_CONDITION_UNSPECIFIED && (t.adopted || attempted) {
		h.Condition = apiv1.Condition_CONDITION_NOT_READY
	}
	if h.reportedAs(t.reported) && !attempted {
		return due
	}
	if t.note.isMember() && h.Condition == apiv1.Condition_CONDITION_READY && t.reported.Condition != h.Condition {
		t.note.Member.About = t.note.Member.Home.readAbout()
	}
	t.reported, t.reportedAttempt = *h, t.attempts.Last.ID
	// The note comes first, so that the next agent does not contradict this report.
	t.saveNote()
	report := &apiv1.InstanceReport{
		Condition: h.Condition,
		Reason:    h.Reason,
		Started:   h.Started,
		Pid:       int32(t.record.Leader.PID),
	}
	report.TimedOut = h.TimedOut && !h.failed() && !t.stopping
	report.Attempt, report.About = t.attempts.Last.report(), t.note.Member.About
	report.Holding = &apiv1.Holding{
		Assigned: &apiv1.Position{History: t.note.History, Seq: t.note.Seq},
		Ports:    t.note.Room.Ports,
		Memory:   t.note.Room.Memory,
		Task:     t.note.Room.Task,
	}
	if h.failed() {
		report.Output = t.lastOutput()
		// The check failed because of the kill, and only told of it sooner than the keeper.
		if t.record.Group.OOMKilled() {
			blameMemory(report, t.note)
		}
	}
	t.publish(report)
	return due
}

func (t *tender) saveNote() {
	t.agent.withDisk(func() {
		if err := t.agent.folder.writeNote(t.Instance, t.note); err != nil {
			t.log.Warn("cannot write the note of an instance", "error", err)
		}
	})
}
