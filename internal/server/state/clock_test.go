package state

import (
	"testing"
	"time"
)

func TestTheClockFollowsOnlyAStepThatLasts(t *testing.T) {
	const month = 30 * 24 * time.Hour
	truth := time.Unix(1e9, 0)
	c := clock{now: truth}
	for i, stretch := range []struct {
		// The system's clock is off by system for some seconds. At the end ours is off by want.
		system, want, followed time.Duration
		seconds                int
	}{
		{system: month, seconds: 4},
		{seconds: 1},
		{system: -month, seconds: 50},
		{system: month, seconds: 50},
		{system: month, seconds: 20, want: month, followed: month},
		{seconds: 50, want: month},
		{seconds: 20, followed: -month},
		{system: -time.Second, seconds: 1, want: -time.Second},
	} {
		var followed time.Duration
		for range stretch.seconds {
			truth = truth.Add(time.Second)
			followed += c.advance(truth.Add(stretch.system), time.Second)
		}
		if off := c.now.Sub(truth); off != stretch.want || followed != stretch.followed {
			t.Errorf("stretch %d: it is off by %s and has followed %s, want %s and %s",
				i, off, followed, stretch.want, stretch.followed)
		}
	}
}
