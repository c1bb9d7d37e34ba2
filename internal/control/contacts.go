package control

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

const (
	cellSilence   = 10 * time.Second
	routerSilence = 30 * time.Second
	// quietEnough is how long a machine must have been silent before an operator may give up on it.
	quietEnough = 4 * time.Second

	tickEvery = 500 * time.Millisecond
	// A tick that comes this late shows that the writer was frozen or stuck in a commit.
	stall = 2 * time.Second
)

// contacts is what has been heard from cells and routers. None of it is stored.
type contacts struct {
	// able is since when this writer has been able to commit. Silence from before then does not count.
	able     time.Time
	nextTick time.Time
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
	return contacts{cells: map[string]cellContact{}, routers: map[string]routerContact{}, counts: map[uint64]map[string]Count{}}
}

// silence is how long this writer has been able to hear from someone, and has not.
func (k *contacts) silence(heard, now time.Time) time.Duration {
	if k.stalled(now) {
		return 0
	}
	return min(now.Sub(heard), now.Sub(k.able))
}

func (k *contacts) stalled(now time.Time) bool { return k.able.IsZero() || now.Sub(k.nextTick) > stall }

// cellsHeard reports whether each cell has reported since the state was loaded, or has had its time for that.
func (c *Controller) cellsHeard(tx *state.Tx) bool {
	k := &c.contacts
	k.allHeard = k.allHeard || tx.Now.Sub(k.able) > cellSilence+tickEvery ||
		!slices.ContainsFunc(slices.Collect(tx.Cells()), func(cell *model.Cell) bool { return !cell.Lost && k.cells[cell.Name].report == 0 })
	return k.allHeard
}

// tick gives up on those who have been silent for too long. It reports whether it was time to look.
func (c *Controller) tick(tx *state.Tx) bool {
	k := &c.contacts
	if tx.Now.Before(k.nextTick) {
		return false
	}
	if k.stalled(tx.Now) {
		k.able = tx.Now
	}
	k.nextTick = tx.Now.Add(tickEvery)

	for _, cell := range slices.Collect(tx.Cells()) {
		if !cell.Lost && k.silence(k.cells[cell.Name].heard, tx.Now) >= cellSilence {
			cell = proto.CloneOf(cell)
			cell.Lost = true
			tx.Put(cell)
			tx.Emit(&model.Event{Type: "cell.lost", Cell: cell.Name, Message: fmt.Sprintf("silent for %s", cellSilence)})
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
			Router: router, Applied: contact.applied, Busy: contact.busy, LeftFor: contact.leftFor, Unbound: contact.unbound,
			Inherited: router.JoinedAt < tx.TermBegan(),
		})
	}
	c.routers.Store(&routers)
}
