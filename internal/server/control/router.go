package control

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// Count is what one router has counted for an operation.
type Count struct {
	Operation      uint64
	Served, Failed uint64
}

// Confirmation is a router's word on the table that it uses.
type Confirmation struct {
	Number  uint64
	History string
	Applied uint64
	Busy    []string
	Counts  []Count
	// LeftFor is the DrainedAt for which outside load balancers have left.
	LeftFor uint64
	// Unbound says why it cannot listen on some ports.
	Unbound map[int32]string
}

// Arrival is what a router process says of itself when it joins.
type Arrival struct {
	ID, Address, Version string
	Health, Proxy        bool
	// HTTPSAddress is empty if it takes no HTTPS, as Address is if it takes only that.
	HTTPSAddress string
	HTTPSPort    int32
	Account      Account
	// Running and Dead are the machine's other routers, as far as it knows of them.
	Running, Dead []string
	// Joined is from its Admission if it has joined before, and LastNumber is then that of its last confirmation.
	Joined     state.Position
	LastNumber uint64
}

func (a Arrival) validate() error {
	for _, address := range []string{cmp.Or(a.Address, a.HTTPSAddress), cmp.Or(a.HTTPSAddress, a.Address)} {
		if _, err := netip.ParseAddrPort(address); err != nil {
			return refuse(Invalid, "%s is not an address that a router can listen on", model.Quote(address))
		}
	}
	return invalid(a.Account.Validate())
}

// Admission is the commit that stored a router, or else all the others of its machine, which it must account for.
type Admission struct {
	Joined state.Position
	Others []string
}

// JoinRouter stores a router process, and removes those of its machine that it reports dead.
//
// It is a compare-and-swap: nothing changes unless the arrival names every other router of the machine. The
// late join of a process that has died cannot name its successor, so it neither removes that nor is stored.
func (c *Controller) JoinRouter(ctx context.Context, machine *model.Token, a Arrival) (Admission, error) {
	if err := cmp.Or(a.validate(), validateProcess(a.ID, a.Version)); err != nil {
		return Admission{}, err
	}
	return Ask(ctx, c, func(tx *state.Tx) (Admission, error) {
		router, err := OwnRouter(tx.Snapshot, machine, a.ID)
		if tx.Router(a.ID) == nil {
			err = checkEnrolled(tx.Snapshot, machine)
		}
		if err != nil {
			return Admission{}, err
		}
		others := slices.DeleteFunc(slices.Collect(tx.Routers()), func(r *model.Router) bool {
			return r.Owner != machine.Id || r.Proxy != a.Proxy || r == router
		})
		if slices.ContainsFunc(others,
			func(r *model.Router) bool { return !slices.Contains(a.Running, r.Id) && !slices.Contains(a.Dead, r.Id) }) {
			var refusal Admission
			for _, other := range others {
				refusal.Others = append(refusal.Others, other.Id)
			}
			return refusal, nil
		}

		dead := slices.DeleteFunc(others, func(r *model.Router) bool { return !slices.Contains(a.Dead, r.Id) })
		// The store has not lost its join, so a later process that is not of its data folder has removed it.
		if router == nil && tx.Follows(a.Joined) &&
			slices.ContainsFunc(dead, func(r *model.Router) bool { return r.JoinedAt > a.Joined.Seq }) {
			return Admission{}, refuse(Conflict,
				"another process has joined as the router %s; was its data folder copied?", machine.Machine)
		}
		for _, other := range dead {
			c.removeRouter(tx, other, "router.replaced")
		}
		if router == nil {
			router = c.admit(tx, machine, a)
		}
		return Admission{Joined: state.Position{Term: tx.Term(), Seq: router.JoinedAt}}, nil
	})
}

func (c *Controller) admit(tx *state.Tx, machine *model.Token, a Arrival) *model.Router {
	router := &model.Router{
		Id: a.ID, Name: machine.Machine, Owner: machine.Id, Address: a.Address, Version: a.Version,
		JoinedAt: tx.Seq(), Rejoined: a.Joined.Seq != 0, Health: a.Health && !a.Proxy, Proxy: a.Proxy,
	}
	if !a.Proxy {
		router.HttpsAddress, router.HttpsPort, router.AcmeUrl, router.AcmeEmail = a.HTTPSAddress, a.HTTPSPort,
			a.Account.URL, a.Account.Email
	}
	if !a.Proxy && (tx.Token(machine.Id).Drained || tx.Cell(machine.Machine).GetCordoned()) {
		router.DrainedAt = tx.Seq()
	}
	c.putRouter(tx, router, "router.joined")
	c.contacts.routers[a.ID] = routerContact{heard: tx.Now, confirmation: a.LastNumber}
	return router
}

// OwnRouter returns a router process if it is the machine's.
func OwnRouter(s *state.Snapshot, machine *model.Token, id string) (*model.Router, error) {
	if err := checkEnrolled(s, machine); err != nil {
		return nil, err
	}
	router := s.Router(id)
	if router.GetOwner() != machine.Id {
		return nil, refuse(Conflict,
			"this is not a router of %s: it has not joined, was forgotten, or another has joined from its data folder",
			machine.Machine)
	}
	return router, nil
}

// Confirm takes in a router's heartbeat.
func (c *Controller) Confirm(ctx context.Context, machine *model.Token, id string, confirmation Confirmation) error {
	busy := set{}
	for _, instance := range confirmation.Busy {
		busy[instance] = true
	}
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		router, err := OwnRouter(tx.Snapshot, machine, id)
		last := c.contacts.routers[id]
		if err != nil || confirmation.Number <= last.confirmation {
			return err
		}
		if router.LostAt != 0 {
			router = proto.CloneOf(router)
			router.LostAt = 0
			c.putRouter(tx, router, "router.returned")
		}
		contact := routerContact{
			heard:        tx.Now,
			confirmation: confirmation.Number,
			busy:         busy,
			unbound:      confirmation.Unbound,
		}
		// Only a table of this term confirms anything: after any other, the router may have had one that is lost.
		//mutant:lost-table-confirms
		thisTerm := confirmation.History == tx.Term()
		if thisTerm && confirmation.Applied <= tx.Head.Seq {
			contact.applied, contact.leftFor = confirmation.Applied, confirmation.LeftFor
		}
		c.contacts.routers[id] = contact
		if contact.applied != last.applied || contact.leftFor != last.leftFor || !maps.Equal(contact.busy, last.busy) ||
			!maps.Equal(contact.unbound, last.unbound) {
			c.agenda.routersMoved = true
			c.unburden(tx, router, contact)
		}
		c.count(tx, id, last.heard, confirmation.Counts)
		return nil
	})
}

// LeaveRouter removes a router process that will send no more requests.
func (c *Controller) LeaveRouter(ctx context.Context, machine *model.Token, id string, counts []Count) error {
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		if tx.Router(id) == nil {
			return nil
		}
		router, err := OwnRouter(tx.Snapshot, machine, id)
		if err != nil {
			return err
		}
		c.count(tx, id, c.contacts.routers[id].heard, counts)
		c.removeRouter(tx, router, "router.left")
		return nil
	})
}

// count takes in the counts of a router that was last heard at some time.
func (c *Controller) count(tx *state.Tx, router string, heard time.Time, counts []Count) {
	for _, count := range counts {
		op := tx.Operation(count.Operation)
		if !op.Running() {
			continue
		}
		if c.contacts.counts[count.Operation] == nil {
			c.contacts.counts[count.Operation] = map[string]Count{}
		}
		last, counted := c.contacts.counts[count.Operation][router]
		c.traffic.note(op, reading{last, heard}, reading{count, tx.Now}, !counted)
		c.contacts.counts[count.Operation][router] = count
	}
}

func (c *Controller) putRouter(tx *state.Tx, router *model.Router, event string) {
	tx.Put(router)
	tx.Emit(routerEvent(router, event))
	c.agenda.routersMoved = true
}

func (c *Controller) removeRouter(tx *state.Tx, router *model.Router, event string) {
	tx.Delete(router)
	tx.Emit(routerEvent(router, event))
	delete(c.contacts.routers, router.Id)
	c.agenda.routersMoved = true
}

func routerEvent(router *model.Router, kind string) *model.Event {
	if router.Proxy {
		return &model.Event{Type: "proxy" + strings.TrimPrefix(kind, "router"), Cell: router.Name}
	}
	return &model.Event{Type: kind, Message: router.Name}
}
