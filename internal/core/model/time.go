package model

import "time"

// Earlier returns the earlier of two deadlines, of which zero means never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Waiting reports whether a wait with a stored beginning and end is not over. A time before its beginning shows that
// the clock has been set back, and then it is over: its end may be months away.
func Waiting(since, until, now time.Time) bool { return !now.Before(since) && now.Before(until) }

// StreamGrace is how long routers let a stream hold up a restart while nothing else can serve.
const StreamGrace = 2 * time.Second
