package cell

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

// verifyTime is how long the first report waits for the check of an adopted instance.
const verifyTime = time.Second

// tender follows the server's wishes for a running instance, watches its health, and reports on it.
type tender struct {
	*instance
	note   note
	record keeper.Record
	// unverified says that it was adopted, and has not been checked since.
	unverified bool
	adopted    bool
	stopping   bool
	// warned says that the log has told of it as an instance that the server does not know.
	warned bool
	// updates and endMonitor are nil while its health is not monitored.
	updates    chan healthUpdate
	endMonitor func()
	reported   health
	// files is nil unless it is a member.
	files    *upkeep
	attempts attempts
	// reportedAttempt is the ID of the hook run in its last report.
	reportedAttempt string
}

// tend reports whether the instance ended before ctx did.
func (t *tender) tend(ctx context.Context) bool {
	defer t.stopMonitor()
	if t.note.Setting.Dir != "" {
		t.running.Store(new(t.note))
	}
	t.attempts.instance = t.instance
	defer t.attempts.stop()
	if t.adopted {
		t.attempts.recall()
	}
	var checkFiles, verifyBy <-chan time.Time
	if t.note.isMember() && !t.record.Ended {
		t.files = t.newUpkeep(t.note, t.adopted)
		checkFiles = time.Tick(mendEvery)
	}
	if t.unverified {
		verifyBy = time.After(verifyTime)
	}
	for ctx.Err() == nil {
		var changed <-chan struct{}
		t.record, changed = t.agent.keeper.Watch(t.Instance)
		if t.record.Ended {
			t.attempts.stop()
			return t.finish(ctx)
		}
		t.obey()
		t.serveMember(ctx)
		due := t.assess(verifyBy != nil)
		if t.stopping || t.note.Health.failed() || t.note.Task || t.note.Member.StandIn {
			t.stopMonitor()
		} else if t.updates == nil {
			t.startMonitor(ctx)
		}

		select {
		case update := <-t.updates:
			t.unverified = false
			t.note.Health = update(t.note.Health)
		case <-verifyBy:
			verifyBy = nil
		case end := <-t.attempts.ends:
			t.attempts.settle(end)
		case <-checkFiles:
			t.files.check(t.ordered())
		case <-due:
		case <-changed:
		case <-t.wake:
		case <-ctx.Done():
		}
	}
	return false
}

func (t *tender) startMonitor(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	n, started := t.note, t.record.Started
	updates := make(chan healthUpdate)
	var monitor sync.WaitGroup
	monitor.Go(func() { t.runner.monitor(ctx, n, started, updates) })
	t.updates = updates
	t.endMonitor = func() {
		cancel()
		monitor.Wait()
	}
}

func (t *tender) stopMonitor() {
	if t.updates != nil {
		t.endMonitor()
		t.updates = nil
	}
}

// obey takes in changes to the assignment, and stops the instance once the server allows that.
func (t *tender) obey() {
	o := t.ordered()
	before := t.note
	if t.note.follow(o) {
		t.saveNote()
	}
	if !t.note.probedLike(before) {
		t.stopMonitor() // It starts again, with the other check.
	}
	_, timeout := t.runner.timeouts(t.note, t.record)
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
	if !t.stopping && timeout != t.record.StopTimeout {
		t.agent.keeper.SetStopTimeout(t.Instance, timeout)
	}
}

// serveMember brings a member's files up to date, and only then runs the hook or the guard that is wanted.
func (t *tender) serveMember(ctx context.Context) {
	o := t.ordered()
	blocker := errNoteLost
	if t.files != nil {
		t.files.follow(o)
		blocker = t.files.trouble
	}
	t.attempts.follow(ctx, o, t.note, blocker)
}

var errNoteLost = errors.New("its cell has lost the note of the member's surroundings")

// assess reports any change of health, and returns when to assess again if nothing else happens.
func (t *tender) assess(mayWait bool) (due <-chan time.Time) {
	const notReady = apiv1.Condition_CONDITION_NOT_READY
	h := &t.note.Health
	hookEnded := t.attempts.Last.ID != t.reportedAttempt
	switch {
	case h.failed():
	case t.note.Task:
		h.Condition = notReady
	case t.note.Member.StandIn:
		h.set(notReady, "it only stands in for the member")
	case t.stopping && t.ordered().wanted():
		// The store has lost the commit that allowed the stop, and would have it routed.
		h.set(notReady, "it is stopping")
	case t.stopping && t.stored != nil && !hookEnded:
		return nil // The server asked for this, so a report would only cost it a commit.
	case t.stopping:
		if t.unverified {
			h.set(notReady, "it is stopping")
		}
	case t.unverified && mayWait:
		return nil
	case t.unverified:
		// It may have turned ready while there was no agent, so only a check can make it miss start_timeout.
	default:
		age := process.Uptime() - t.record.Started
		limit, _ := t.runner.timeouts(t.note, t.record)
		var next time.Duration
		*h, next = h.atAge(age, limit)
		if next != 0 {
			due = time.After(next - age)
		}
	}
	// The first report must mention an adopted instance, however young, and the end of a hook waits for nothing.
	if h.Condition == apiv1.Condition_CONDITION_UNSPECIFIED && (t.adopted || hookEnded) {
		h.Condition = notReady
	}
	if hookEnded || !h.reportedAs(t.reported) {
		t.reportHealth()
	}
	return due
}

func (t *tender) reportHealth() {
	n, h := &t.note, t.note.Health
	if n.isMember() && h.Condition == apiv1.Condition_CONDITION_READY && t.reported.Condition != h.Condition {
		n.Member.About = n.Member.Home.readAbout()
	}
	t.reported = h
	t.reportedAttempt = t.attempts.Last.ID
	// The note comes first, so that the next agent does not contradict this report.
	t.saveNote()
	report := &apiv1.InstanceReport{
		Condition: h.Condition,
		Reason:    h.Reason,
		Started:   h.Started,
		Pid:       int32(t.record.Leader.PID),
		TimedOut:  h.TimedOut && !h.failed() && !t.stopping,
		Attempt:   t.attempts.Last.report(),
		About:     n.Member.About,
		Holding: &apiv1.Holding{
			Assigned: &apiv1.Position{History: n.History, Seq: n.Seq},
			Ports:    n.Room.Ports,
			Memory:   n.Room.Memory,
			Task:     n.Room.Task,
		},
	}
	if h.failed() {
		report.Output = t.lastOutput()
		// The check may have failed because of a kill at the memory limit, which the keeper has yet to report.
		if t.record.Group.OOMKilled() {
			t.blameMemory(report)
		}
	}
	t.publish(report)
}

func (t *tender) saveNote() {
	if err := t.agent.saveNote(t.Instance, t.note); err != nil {
		t.log.Warn("cannot write the note of an instance", "error", err)
	}
}
