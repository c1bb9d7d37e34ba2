package state

import "time"

const (
	// smallStep is the largest step of the system's clock that the writer follows at once.
	smallStep = 2 * time.Second
	// trustAfter is how long a larger one must last.
	trustAfter = time.Minute
)

// clock gives commits their time. When the system's clock jumps, it keeps its own time until the jump has lasted for a
// while. So a system clock that is wrong for a moment starts no job, times out no task and expires nothing.
type clock struct {
	now time.Time
	// step is how far the system's clock is ahead, and lasted for how long it has been.
	step, lasted time.Duration
}

// advance takes the system's time, and how much time has really passed since the last call. If the clock has just
// accepted a large step, it returns that step.
func (c *clock) advance(system time.Time, passed time.Duration) (followed time.Duration) {
	own := c.now.Add(passed)
	step := system.Round(0).Sub(own) // Without a monotonic reading, which knows no steps.
	switch {
	case step.Abs() <= smallStep:
		*c = clock{now: system}
	case (step - c.step).Abs() > smallStep:
		*c = clock{now: own, step: step}
	case c.lasted+passed < trustAfter:
		c.now = own
		c.lasted += passed
	default:
		*c = clock{now: system}
		return step
	}
	return 0
}

// Now is the time that a commit would have. Whoever compares a time with one that is stored should go by it.
func (w *Writer) Now() time.Time {
	last := *w.lastTime.Load()
	return last.Add(time.Since(last))
}

// begin starts a commit at the clock's time.
func (w *Writer) begin() *Tx {
	system := time.Now()
	lastStep := w.clock.step
	followed := w.clock.advance(system, system.Sub(w.clock.now))
	w.lastTime.Store(new(w.clock.now))
	if followed != 0 {
		w.log.Warn("the server now goes by the new time of the system's clock", "step", followed.Round(time.Second))
	} else if lastStep == 0 && w.clock.step != 0 {
		w.log.Warn("the system's clock has jumped; the server keeps its own time until that has lasted",
			"step", w.clock.step.Round(time.Second), "wait", trustAfter)
	}
	return &Tx{Snapshot: w.overlay, Now: w.clock.now, ClockStep: followed}
}
