package router

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/belay-run/belay/internal/apiv1"
)

// counter counts one app's requests.
type counter struct {
	served, failed atomic.Uint64
	figures
	// holders counts the app itself and the tallies that name it. A tally may begin before its app is
	// in the table and end after it has left.
	holders int
}

// baseline is where a counter stood when a tally began.
type baseline struct {
	counter        *counter
	served, failed uint64
}

// tallies holds the counters by app, and each operation's baselines by app. The table's lock guards it.
type tallies struct {
	counters   map[string]*counter
	operations map[uint64]map[string]baseline
}

func newTallies() tallies {
	return tallies{counters: map[string]*counter{}, operations: map[uint64]map[string]baseline{}}
}

func (t tallies) hold(app string) *counter {
	if t.counters[app] == nil {
		t.counters[app] = new(counter)
	}
	t.counters[app].holders++
	return t.counters[app]
}

func (t tallies) drop(app string) {
	t.counters[app].holders--
	if t.counters[app].holders == 0 {
		delete(t.counters, app)
	}
}

func (t tallies) put(tally *apiv1.Tally) {
	baselines := t.operations[tally.GetOperation()]
	if baselines == nil {
		baselines = map[string]baseline{}
		t.operations[tally.GetOperation()] = baselines
	}
	for _, app := range tally.GetApps() {
		if _, counting := baselines[app]; !counting {
			c := t.hold(app)
			baselines[app] = baseline{c, c.served.Load(), c.failed.Load()}
		}
	}
}

func (t tallies) remove(operation uint64) {
	for app := range t.operations[operation] {
		t.drop(app)
	}
	delete(t.operations, operation)
}

func (t tallies) counts() []*apiv1.Count {
	var counts []*apiv1.Count
	for _, operation := range slices.Sorted(maps.Keys(t.operations)) {
		count := &apiv1.Count{Operation: operation}
		for _, b := range t.operations[operation] {
			count.Served += b.counter.served.Load() - b.served
			count.Failed += b.counter.failed.Load() - b.failed
		}
		counts = append(counts, count)
	}
	return counts
}
