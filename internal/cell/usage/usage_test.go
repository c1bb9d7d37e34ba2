package usage

import (
	"maps"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/cell/runner/process"
)

func of(app string, started, cpu time.Duration) sample {
	return sample{Usage: process.Usage{CPU: cpu}, app: app, started: started}
}

func TestTheMeterGivesRatesAndTotalsThatOutlastAnInstance(t *testing.T) {
	const s = time.Second
	var m Meter
	m.add(reading{
		100 * s, map[string]sample{"old": of("web", 0, 50*s), "stays": of("web", 0, 7*s), "other": of("db", 0, s)},
	})
	m.add(reading{104 * s, map[string]sample{"stays": of("web", 0, 9*s), "new": of("web", 103*s, 2*s)}})

	if stays, young := cores("stays", m.base, m.last), cores("new", m.base, m.last); stays != 0.5 || young != 2 {
		t.Errorf("the rates are %v and %v, want 0.5 and 2", stays, young)
	}
	if want := map[string]time.Duration{"web": 61 * s}; !maps.Equal(m.cpuByApp, want) {
		t.Errorf("the totals are %v, want %v", m.cpuByApp, want)
	}
}

func TestTheMeterCountsNoTimeFromBeforeItsAgent(t *testing.T) {
	const s = time.Second
	m := Meter{created: 99 * s}
	m.add(reading{103 * s, map[string]sample{"adopted": of("web", 0, 50*s), "own": of("web", 100*s, s)}})
	m.add(reading{107 * s, map[string]sample{"adopted": of("web", 0, 52*s), "own": of("web", 100*s, s)}})
	if got := m.cpuByApp["web"]; got != 3*s {
		t.Errorf("the total is %v, want 3s", got)
	}
}

func TestARateIsNotTakenFromTwoReadingsThatAreAMomentApart(t *testing.T) {
	var m Meter
	for _, at := range []time.Duration{100 * time.Second, 110 * time.Second, 110*time.Second + time.Millisecond} {
		m.add(reading{at, map[string]sample{"busy": of("web", 0, at)}})
	}
	if got := cores("busy", m.base, m.last); got != 1 {
		t.Errorf("the rate is %v, want 1", got)
	}
}
