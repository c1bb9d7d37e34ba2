package daemon

import "testing"

func TestOnlyASmallBusyHeapGetsMoreRoom(t *testing.T) {
	const mb = 1 << 20
	for name, c := range map[string]struct {
		live, allocated uint64
		want            int
	}{
		"idle":                        {8 * mb, 0, 100},
		"busy":                        {8 * mb, 24 * mb, 300},
		"busier than the limit":       {8 * mb, 900 * mb, 600},
		"large":                       {600 * mb, 900 * mb, 100},
		"before the first collection": {0, 900 * mb, 1200},
	} {
		if got := gcPercent(c.live, c.allocated); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestABusyBBSServerGetsHeadroomAndAnIdleOneNone(t *testing.T) {
	const mb = 1 << 20
	for _, live := range []uint64{8 * mb, 30 * mb, 100 * mb, 400 * mb} {
		if got := bbsGCPercent(live, 100<<10); got != defaultGCPercent {
			t.Errorf("idle with %d MiB: got %d, want the default", live/mb, got)
		}
		extra := live*uint64(bbsGCPercent(live, 900*mb))/100 - live
		if extra > maxHeadroom || extra+live/10 < maxHeadroom {
			t.Errorf("busy with %d MiB: got %d MiB more, want about %d", live/mb, extra/mb, maxHeadroom/mb)
		}
	}
}
