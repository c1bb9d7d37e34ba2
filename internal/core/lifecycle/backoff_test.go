package lifecycle_test

import (
	"math"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

func TestDefaultBackoff(t *testing.T) {
	policy := model.WithDefaults(&model.Spec{}).OnCrash
	for crash, want := range map[int32]time.Duration{
		1:             0,
		2:             0,
		3:             30 * time.Second,
		4:             time.Minute,
		7:             8 * time.Minute,
		8:             16 * time.Minute,
		9:             16 * time.Minute,
		math.MaxInt32: 16 * time.Minute,
	} {
		if got := lifecycle.Backoff(policy, crash); got != want {
			t.Errorf("crash %d waits %s, want %s", crash, got, want)
		}
	}
}

func TestDefaultSurge(t *testing.T) {
	for instances, want := range map[int32]int{0: 1, 1: 1, 4: 1, 5: 2, 50: 13} {
		if got := lifecycle.Surge(&model.Spec{}, instances); got != want {
			t.Errorf("%d instances have a surge of %d, want %d", instances, got, want)
		}
	}
}
