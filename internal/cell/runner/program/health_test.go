package program

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestStartTimeoutBeginsAgainAfterADownload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock downloadClock
		begun := time.Now()
		clock.await(t.Context(), time.Minute)
		time.AfterFunc(150*time.Second, clock.begin())
		clock.await(t.Context(), time.Minute)
		if got := time.Since(begun); got != 270*time.Second {
			t.Errorf("it took %s", got)
		}
	})
}
