package control

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	cellSilence   = 10 * time.Second
	routerSilence = 30 * time.Second
	// quietEnough is how long a machine must have been silent before an operator may give up on it.
	quietEnough = 5 * time.Second

	tickEvery = 500 * time.Millisecond
	// A tick that comes this late shows that the writer was frozen or stuck in a commit.
	stall = 2 * time.Second
	// perWrite is how much of a stall each write explains as work, if the store was not the cause.
	perWrite = 200 * time.Microsecond
)

// contacts is what has been heard from cells and routers. None of it is stored.
type contacts struct {
	// able is since when this writer has been able to commit, without a stall.
	able     time.Time
	nextTick time.Time
	// Since the last tick: the count of writes, and the store's time for them.
	writes  int
	storing time.Duration
	// allHeard stays set, whichever cells join later.
	allHeard bool

	cells   map[string]cellContact
	routers map[string]routerContact
	// counts holds each router's last count for each running operation, and outlives the router.
	counts map[uint64]map[string]Count
}

type cellContact struct {
	heard  time.Time
	report uint64
	// event is the last one before its last report.
	event uint64
	// silentBefore is its silence that counts from before the last stall.
	silentBefore time.Duration
}

type routerContact struct {
	heard        time.Time
	confirmation uint64
	applied      uint64
	leftFor      uint64
	busy         set
	unbound      map[int32]string
}

func newContacts() contacts {
	return contacts{
		cells:   map[string]cellContact{},
		routers: map[string]routerContact{},
		counts:  map[uint64]map[string]Count{},
	}
}

// silence is how long this writer has been able to hear from someone, and has not.
func (k *contacts) silence(heard, now time.Time) time.Duration {
	if k.stalled(now) {
		return 0
	}
	//mutant:outage-is-silence
	if heard.Before(k.able) {
		heard = k.able
	}
	return now.Sub(heard)
}

func (k *contacts) stalled(now time.Time) bool { return k.able.IsZero() || now.Sub(k.nextTick) > stall }

func (k *contacts) noteStored(stored state.Stored) {
	k.writes, k.storing = k.writes+len(stored.Changes), k.storing+stored.Took
}

// resume ends a stall. Silence starts again in full after an outage. After the writer's own work a cell's goes on
// from where it was, or else replacing the instances of some lost cells would put off noticing the rest.
func (k *contacts) resume(tx *state.Tx) {
	worked := !k.able.IsZero() && k.storing <= stall && tx.Now.Sub(k.nextTick) <= stall+time.Duration(k.writes)*perWrite
	for cell := range tx.Cells() {
		contact := k.cells[cell.Name]
		if worked {
			contact.silentBefore += max(0, k.silence(contact.heard, k.nextTick))
		} else {
			contact.silentBefore = 0
		}
		k.cells[cell.Name] = contact
	}
	k.able = tx.Now
}

// cellsHeard reports whether each cell has reported since the state was loaded, or has had its time for that.
func (c *Controller) cellsHeard(tx *state.Tx) bool {
	k := &c.contacts
	k.allHeard = k.allHeard || tx.Now.Sub(k.able) > cellSilence+tickEvery ||
		!slices.ContainsFunc(slices.Collect(tx.Cells()), func(cell *model.Cell) bool {
			return !cell.Lost && k.cells[cell.Name].report == 0
		})
	return k.allHeard
}

// tick gives up on those who have been silent for too long. It reports whether it was time to look.
func (c *Controller) tick(tx *state.Tx) bool {
	k := &c.contacts
	if tx.Now.Before(k.nextTick) {
		return false
	}
	if k.stalled(tx.Now) {
		k.resume(tx)
	}
	k.nextTick, k.writes, k.storing = tx.Now.Add(tickEvery), 0, 0

	for _, cell := range slices.Collect(tx.Cells()) {
		contact := k.cells[cell.Name]
		if !cell.Lost && contact.silentBefore+k.silence(contact.heard, tx.Now) >= cellSilence {
			cell = proto.CloneOf(cell)
			cell.Lost = true
			tx.Put(cell)
			tx.Emit(&model.Event{
				Type:    "cell.lost",
				Cell:    cell.Name,
				Message: fmt.Sprintf("silent for %s", cellSilence),
			})
			announceReadiness(tx, cell)
		}
	}
	for _, router := range slices.Collect(tx.Routers()) {
		if router.LostAt == 0 && k.silence(k.routers[router.Id].heard, tx.Now) >= routerSilence {
			router = proto.CloneOf(router)
			router.LostAt = tx.Seq()
			c.putRouter(tx, router, "router.lost")
		}
	}
	return true
}

// publishRouters joins the routers' records with what they have confirmed.
func (c *Controller) publishRouters(tx *state.Tx) {
	routers := make(lifecycle.Routers, 0, tx.Count(state.KindRouter))
	for router := range tx.Routers() {
		contact := c.contacts.routers[router.Id]
		routers = append(routers, lifecycle.Router{
			Router:    router,
			Applied:   contact.applied,
			Busy:      contact.busy,
			LeftFor:   contact.leftFor,
			Unbound:   contact.unbound,
			Inherited: router.JoinedAt < tx.TermBegan(),
		})
	}
	c.routers.Store(&routers)
}
