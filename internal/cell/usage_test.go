package cell

import (
	"log/slog"
	"maps"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

func of(app string, started, cpu time.Duration) sample {
	return sample{Usage: process.Usage{CPU: cpu}, app: app, started: started}
}

func TestTheMeterGivesRatesAndTotalsThatOutlastAnInstance(t *testing.T) {
	const s = time.Second
	var m meter
	m.add(reading{
		100 * s, map[string]sample{"old": of("web", 0, 50*s), "stays": of("web", 0, 7*s), "other": of("db", 0, s)},
	})
	m.add(reading{104 * s, map[string]sample{"stays": of("web", 0, 9*s), "new": of("web", 103*s, 2*s)}})

	if stays, young := cores("stays", m.base, m.last), cores("new", m.base, m.last); stays != 0.5 || young != 2 {
		t.Errorf("the rates are %v and %v, want 0.5 and 2", stays, young)
	}
	if want := map[string]time.Duration{"web": 61 * s}; !maps.Equal(m.spent, want) {
		t.Errorf("the totals are %v, want %v", m.spent, want)
	}
}

func TestTheMeterCountsNoTimeFromBeforeItsAgent(t *testing.T) {
	const s = time.Second
	m := meter{born: 99 * s}
	m.add(reading{103 * s, map[string]sample{"adopted": of("web", 0, 50*s), "own": of("web", 100*s, s)}})
	m.add(reading{107 * s, map[string]sample{"adopted": of("web", 0, 52*s), "own": of("web", 100*s, s)}})
	if got := m.spent["web"]; got != 3*s {
		t.Errorf("the total is %v, want 3s", got)
	}
}

func TestARateIsNotTakenFromTwoReadingsThatAreAMomentApart(t *testing.T) {
	var m meter
	for _, at := range []time.Duration{100 * time.Second, 110 * time.Second, 110*time.Second + time.Millisecond} {
		m.add(reading{at, map[string]sample{"busy": of("web", 0, at)}})
	}
	if got := cores("busy", m.base, m.last); got != 1 {
		t.Errorf("the rate is %v, want 1", got)
	}
}

func TestAnAdoptedTaskCountsForItsAppWithNoServer(t *testing.T) {
	dir, err := openFolder(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	a := &agent{
		Config:    Config{Log: slog.New(slog.DiscardHandler)},
		folder:    dir,
		filter:    new(portFilter),
		instances: map[string]*instance{},
	}
	for _, app := range []string{"web", ""} {
		n := note{Task: true, Setting: process.Setting{Dir: "/"}, Variables: map[string]string{"BELAY_APP": app}}
		if err := dir.writeNote("run", n); err != nil {
			t.Fatal(err)
		}
		in := a.newInstance(logs.Source{App: "the-output-of-run", Instance: "run"})
		in.remember(keeper.Record{})
		if in.countsFor != app {
			t.Errorf("it counts for %q, want %q", in.countsFor, app)
		}
	}
}
