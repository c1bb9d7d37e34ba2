package router

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/platform/wait"
)

// table is where requests may go, and which instances still have some.
//
// One goroutine applies messages. It alone changes apps, entries and counts, so it may read them
// without the lock.
type table struct {
	limits limits
	// isCellProxy says that the table belongs to a cell's proxy, and not to a public router.
	isCellProxy bool
	// changed receives a value when a confirmation should be sent before the next heartbeat.
	changed chan struct{}
	// lastMessage is when a server last sent one, or else when the table was made, as a time of clock.
	lastMessage atomic.Int64

	mu       sync.RWMutex
	position *apiv1.Position
	routes   routes
	apps     map[string]*app
	entries  map[string]*tableEntry
	// busy holds the instances outside the table that have a request in flight.
	busy map[string]*instance
	// emptiedAt says when a route lost its last target. Entries go some time after they stop mattering.
	emptiedAt       map[route]time.Time
	pruned          time.Time
	operationCounts operationCounts
}

// app is an app that has routes.
type app struct {
	name string
	// spec is what the server last said of it. It is replaced under the table's lock, and never changed.
	spec    *apiv1.RoutedApp
	entries []*tableEntry
	// ports holds those that a route names or an instance has. The main port's name is empty.
	ports   map[string]*port
	counter *counter
	// queued counts the requests that wait for an instance.
	queued atomic.Int64
}

// port holds the targets of one app that have the same port.
type port struct {
	app     *app
	name    string
	targets []*target
	// routes counts the app's routes that lead to it.
	routes int
	// roundRobin is for the routes that lead only here. It guards each target's lastTurn.
	roundRobin roundRobin
}

// instance counts the requests in flight to one ID, even if that leaves the table and returns.
type instance struct {
	id       string
	inFlight atomic.Int64
	dropped  atomic.Bool
	streams  openStreams
}

// tableEntry is an instance while it is in the table.
type tableEntry struct {
	*instance
	app *app
	// index is its place in app.entries.
	index   int
	targets []*target
}

// target is one address of an instance.
type target struct {
	*instance
	port *port
	h2c  bool
	// index is its place in port.targets.
	index int
	// lastTurn is the port's turn at which it last got a request.
	lastTurn uint64
	// avoidUntil is set after a failed dial.
	avoidUntil atomic.Pointer[time.Time]
	pool       pool
	// gone is closed when it has left the table.
	gone chan struct{}
}

func newTable(limits limits) *table {
	return &table{
		limits:          limits,
		changed:         make(chan struct{}, 1),
		routes:          newRoutes(),
		apps:            map[string]*app{},
		entries:         map[string]*tableEntry{},
		busy:            map[string]*instance{},
		emptiedAt:       map[route]time.Time{},
		operationCounts: newOperationCounts(),
	}
}

func (t *table) requestConfirmation() { wait.Poke(t.changed) }

// confirmation returns the position, the busy instances and the counts, all of the same moment.
func (t *table) confirmation() *apiv1.ConfirmRequest {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return &apiv1.ConfirmRequest{
		Applied: t.position,
		Busy:    slices.Sorted(maps.Keys(t.busy)),
		Counts:  t.operationCounts.counts(),
	}
}

// forgetPosition keeps the routes, but stops confirming them. They come from a state that the servers have lost.
func (t *table) forgetPosition() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.position = nil
}

// closeConnections must be called only after requests and messages have ended.
func (t *table) closeConnections() {
	for _, entry := range t.entries {
		for _, target := range entry.targets {
			target.pool.close()
		}
	}
}
