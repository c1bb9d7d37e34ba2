package model

import "time"

// Waiting reports whether a wait with a stored beginning and end is not over. A time before its beginning shows that
// the clock has been set back, and then it is over: its end may be months away.
func Waiting(since, until, now time.Time) bool { return !now.Before(since) && now.Before(until) }
