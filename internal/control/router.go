package control

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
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
}

// JoinRouter stores a router process. A data folder has one process at a time, so the machine's earlier
// routers are dead.
func (c *Controller) JoinRouter(ctx context.Context, machine *model.Token, id, address, version string) error {
	if _, err := netip.ParseAddrPort(address); err != nil {
		return refuse(Invalid, "%s is not an address that a router can listen on", model.Quote(address))
	}
	if err := validateProcess(id, version); err != nil {
		return err
	}
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		if err := checkEnrolled(tx.Snapshot, machine); err != nil {
			return err
		}
		if tx.Router(id) != nil {
			_, err := OwnRouter(tx.Snapshot, machine, id)
			return err
		}
		for _, earlier := range slices.Collect(tx.Routers()) {
			if earlier.Owner == machine.Id {
				c.removeRouter(tx, earlier, "router.replaced")
			}
		}
		c.putRouter(tx, &model.Router{
			Id: id, Name: machine.Machine, Owner: machine.Id, Address: address, JoinedAt: tx.Seq(), Version: version,
		}, "router.joined")
		c.contacts.routers[id] = routerContact{heard: tx.Now}
		return nil
	})
}

// OwnRouter returns a router process if it is the machine's.
func OwnRouter(s *state.Snapshot, machine *model.Token, id string) (*model.Router, error) {
	if err := checkEnrolled(s, machine); err != nil {
		return nil, err
	}
	router := s.Router(id)
	if router.GetOwner() != machine.Id {
		return nil, refuse(Conflict, "this is not a router of %s: it has not joined, was forgotten, or another has joined from its data folder",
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
		contact := routerContact{heard: tx.Now, confirmation: confirmation.Number, busy: busy}
		// Only a table of this term confirms anything: after any other, the router may have had one that is lost.
		if confirmation.History == tx.Term() && confirmation.Applied <= tx.Head.Seq {
			contact.applied = confirmation.Applied
		}
		c.contacts.routers[id] = contact
		if contact.applied != last.applied || !maps.Equal(contact.busy, last.busy) {
			c.agenda.routersMoved = true
		}
		c.count(tx, id, confirmation.Counts)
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
		c.count(tx, id, counts)
		c.removeRouter(tx, router, "router.left")
		return nil
	})
}

func (c *Controller) count(tx *state.Tx, router string, counts []Count) {
	for _, count := range counts {
		if !tx.Operation(count.Operation).Running() {
			continue
		}
		if c.contacts.counts[count.Operation] == nil {
			c.contacts.counts[count.Operation] = map[string]Count{}
		}
		c.contacts.counts[count.Operation][router] = count
	}
}

func (c *Controller) putRouter(tx *state.Tx, router *model.Router, event string) {
	tx.Put(router)
	tx.Emit(&model.Event{Type: event, Message: router.Name})
	c.agenda.routersMoved = true
}

func (c *Controller) removeRouter(tx *state.Tx, router *model.Router, event string) {
	tx.Delete(router)
	tx.Emit(&model.Event{Type: event, Message: router.Name})
	delete(c.contacts.routers, router.Id)
	c.agenda.routersMoved = true
}
