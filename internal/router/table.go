package router

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

// table is where requests may go, and which instances still have some.
//
// One goroutine applies messages. It alone changes apps, members and tallies, so it may read them
// without the lock.
type table struct {
	limits limits
	// private says that it is a cell's proxy's.
	private bool
	// news has a value when the server should hear from the router before its next heartbeat.
	news chan struct{}

	mu       sync.RWMutex
	position *apiv1.Position
	routes   routes
	apps     map[string]*app
	members  map[string]*member
	// busy holds the instances outside the table that have a request in flight.
	busy map[string]*instance
	// lost says when a route lost its last target. Entries go some time after they stop mattering.
	lost    map[route]time.Time
	pruned  time.Time
	tallies tallies
}

type app struct {
	name     string
	bindings []binding
	reason   string
	arriving bool
	// restarting says that what arrives follows no crash, and restartingPorts says so of single members.
	restarting      bool
	restartingPorts map[string]bool
	// blocking has the IDs of the dropped instances whose successors wait for their exit.
	blocking map[string]bool
	// tls says that its requests should come over HTTPS.
	tls     bool
	members []*member
	// ports holds those that a route names or a member has. The main one's name is empty.
	ports   map[string]*port
	counter *counter
	held    atomic.Int64
}

// binding is one of an app's routes, with the name of the port that it leads to.
type binding struct {
	route
	port string
}

// port holds the targets of one app that have the same port.
type port struct {
	app     *app
	name    string
	targets []*target
	// bindings counts the app's that name it.
	bindings int
	// rota is for the routes that lead here alone. It guards each target's chosen.
	rota rota
}

// instance counts the requests in flight to one ID, across its stays in the table.
type instance struct {
	id       string
	inFlight atomic.Int64
	dropped  atomic.Bool
	streams  openStreams
}

// member is one stay of an instance in the table.
type member struct {
	*instance
	app *app
	// index is its place in app.members.
	index   int
	targets []*target
}

// target is one of a member's addresses.
type target struct {
	*instance
	port *port
	h2c  bool
	// index is its place in port.targets.
	index int
	// chosen is the port's turn at which it last got a request.
	chosen uint64
	// avoidUntil is set after a failed dial.
	avoidUntil atomic.Pointer[time.Time]
	pool       pool
	// gone is closed when it has left the table.
	gone chan struct{}
}

func newTable(limits limits) *table {
	return &table{
		limits:  limits,
		news:    make(chan struct{}, 1),
		routes:  newRoutes(),
		apps:    map[string]*app{},
		members: map[string]*member{},
		busy:    map[string]*instance{},
		lost:    map[route]time.Time{},
		tallies: newTallies(),
	}
}

// choice is the table's answer to a request: a target, or why there is none.
type choice struct {
	// app is nil if no route matches.
	app *app
	// target has the request counted against it, until release.
	target *target
	// refusal is the answer if there is no target and waiting does not help.
	refusal *refusal
	// waitUntil is set if an instance is arriving.
	waitUntil time.Time
	// changed is closed when it is worth asking again.
	changed <-chan struct{}
}

// acquire chooses a target and counts a request against it, in one step against apply.
func (t *table) acquire(host, path string, tried map[*target]standing) choice {
	t.mu.RLock()
	defer t.mu.RUnlock()
	d, refusal := t.routes.match(host, path)
	if d == nil {
		return choice{refusal: refusal}
	}
	return t.chooseIn(d, tried)
}

// wantsTLS reports whether a request would go to an app that asks for HTTPS.
func (t *table) wantsTLS(host, path string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	d, _ := t.routes.match(host, path)
	return d != nil && slices.ContainsFunc(d.ports, func(p *port) bool { return p.app.tls })
}

// acquirePort is acquire for a TCP route.
func (t *table) acquirePort(r route, tried map[*target]standing) choice {
	t.mu.RLock()
	defer t.mu.RUnlock()
	d := t.routes.find(r)
	if d == nil {
		return choice{refusal: unknownPort}
	}
	return t.chooseIn(d, tried)
}

func (t *table) chooseIn(d *destination, tried map[*target]standing) choice {
	if n := d.size(); n > 0 {
		if chosen := d.choose(n, tried); chosen != nil {
			return choice{app: chosen.port.app, target: chosen}
		}
		return choice{app: d.answerable(), refusal: unreachable, changed: d.watch()}
	}
	a := d.answerable()
	c := choice{app: a, refusal: notReady(a.reason), changed: d.watch()}
	switch since, lost := t.lost[d.route]; {
	case !lost:
	case d.ports[0].restarts():
		c.waitUntil = since.Add(t.limits.restart)
	case a.arriving:
		c.waitUntil = since.Add(t.limits.arrival)
	}
	return c
}

// restarts reports whether an instance that follows no crash is on its way to the port.
func (p *port) restarts() bool {
	if (&model.Route{Port: p.name}).ToMember() {
		return p.app.restartingPorts[p.name]
	}
	return p.app.restarting
}

// release ends a request that acquire counted.
//
// apply sets dropped and then reads inFlight, and this does the reverse, so at least one of the two
// sees that a dropped instance has become idle.
func (t *table) release(i *instance) {
	if i.inFlight.Add(-1) > 0 || !i.dropped.Load() {
		return
	}
	t.mu.Lock()
	if t.busy[i.id] == i && i.inFlight.Load() == 0 {
		delete(t.busy, i.id)
	}
	t.mu.Unlock()
	t.announce()
}

func (t *table) announce() { wait.Poke(t.news) }

// reading gives the position, the busy instances and the counts of one moment.
func (t *table) reading() *apiv1.ConfirmRequest {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return &apiv1.ConfirmRequest{
		Applied: t.position,
		Busy:    slices.Sorted(maps.Keys(t.busy)),
		Counts:  t.tallies.counts(),
	}
}

// disown keeps the routes, but confirms them no more: they are from a state that the servers have lost.
func (t *table) disown() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.position = nil
}

// closeConnections is for when requests and messages have both ended.
func (t *table) closeConnections() {
	for _, m := range t.members {
		for _, target := range m.targets {
			target.pool.close()
		}
	}
}
