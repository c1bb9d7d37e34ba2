package cell

import (
	"maps"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/runner/process"
)

func TestTheMeterGivesRatesAndTotalsThatOutlastAnInstance(t *testing.T) {
	const s = time.Second
	of := func(app string, started, cpu time.Duration) sample {
		return sample{Usage: process.Usage{CPU: cpu}, app: app, started: started}
	}
	var m meter
	m.add(reading{100 * s, map[string]sample{"old": of("web", 0, 50*s), "stays": of("web", 0, 7*s), "other": of("db", 0, s)}})
	m.add(reading{104 * s, map[string]sample{"stays": of("web", 0, 9*s), "new": of("web", 103*s, 2*s)}})

	if stays, young := cores("stays", m.base, m.last), cores("new", m.base, m.last); stays != 0.5 || young != 2 {
		t.Errorf("the rates are %v and %v, want 0.5 and 2", stays, young)
	}
	if want := map[string]time.Duration{"web": 61 * s}; !maps.Equal(m.spent, want) {
		t.Errorf("the totals are %v, want %v", m.spent, want)
	}
}
