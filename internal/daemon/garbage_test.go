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
