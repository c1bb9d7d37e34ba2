package control

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"regexp"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
	"github.com/belay-run/belay/internal/token"
)

// Enrol stores the token with which a machine speaks for itself.
func (c *Controller) Enrol(ctx context.Context, name, id string, digest []byte) error {
	if err := model.ValidateMachineName(name); err != nil {
		return invalid(err)
	}
	if !token.ValidID(id) || len(digest) != sha256.Size {
		return refuse(Invalid, "that is not the ID and the digest of a token")
	}
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		switch known := tx.Token(id); {
		case known == nil:
			tx.Put(&model.Token{Id: id, Digest: digest, Access: model.Access_ACCESS_MACHINE, Machine: name, CreatedAt: timestamppb.New(tx.Now)})
			tx.Emit(&model.Event{Type: "machine.enrolled", Message: name})
		case known.Machine != name || !bytes.Equal(known.Digest, digest):
			return refuse(Conflict, "the token ID %s is taken", id)
		}
		return nil
	})
}

// checkEnrolled catches a machine that was forgotten after its call was let in.
func checkEnrolled(s *state.Snapshot, machine *model.Token) error {
	if s.Token(machine.Id) == nil {
		return refuse(Unknown, "the machine %s has been forgotten", machine.Machine)
	}
	return nil
}

var (
	processID   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`) })
	versionText = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[!-~]{0,100}$`) })
)

func validateProcess(id, version string) error {
	if !processID().MatchString(id) || !versionText().MatchString(version) {
		return refuse(Invalid, "%s and %s are not a process's ID and its version", model.Quote(id), model.Quote(version))
	}
	return nil
}

// Forgotten is what Forget gave up on.
type Forgotten struct {
	Cell    bool
	Routers int32
}

// Forget gives up on the cell and the routers of a name, as far as they are silent, and revokes the tokens
// that then speak for nothing. A drained cell need not be silent, unless its exit would take a router along.
// The volumes that members have there must all be among those to discard.
func (c *Controller) Forget(ctx context.Context, name string, discard ...string) (Forgotten, error) {
	forgotten, err := c.forget(ctx, name, discard)
	if refusal, ok := errors.AsType[*RefusalError](err); !ok || refusal.Ground != Conflict {
		return forgotten, err
	}
	// It may have died just now. Only its silence can show that.
	select {
	case <-time.After(quietEnough):
		return c.forget(ctx, name, discard)
	case <-ctx.Done():
		return Forgotten{}, ctx.Err()
	}
}

func (c *Controller) forget(ctx context.Context, name string, discard []string) (Forgotten, error) {
	return Ask(ctx, c, func(tx *state.Tx) (Forgotten, error) {
		var forgotten Forgotten
		if err := checkForget(tx.Snapshot, name, discard); err != nil {
			return forgotten, err
		}
		quiet := func(heard time.Time) bool { return c.contacts.silence(heard, tx.Now) >= quietEnough }
		inUse := set{}
		for _, router := range slices.Collect(tx.Routers()) {
			switch {
			case router.Name != name || router.Proxy && tx.Cell(name) != nil: // A proxy goes with its cell.
			case router.LostAt != 0 || quiet(c.contacts.routers[router.Id].heard):
				c.removeRouter(tx, router, "router.forgotten")
				forgotten.Routers++
			default:
				inUse[router.Owner] = true
			}
		}
		switch cell := tx.Cell(name); {
		case cell == nil:
		case cell.Lost || quiet(c.contacts.cells[name].heard) || cell.Cordoned && tx.Load(name).Idle() && !inUse[cell.Owner]:
			c.forgetCell(tx, cell)
			forgotten.Cell = true
		default:
			inUse[cell.Owner] = true
		}

		revoked := false
		for _, t := range slices.Collect(tx.Tokens()) {
			if t.Machine == name && name != "" && !inUse[t.Id] {
				tx.Delete(t)
				revoked = true
			}
		}
		switch {
		case revoked:
			tx.Emit(&model.Event{Type: "machine.forgotten", Message: name})
		case forgotten != Forgotten{}:
		case len(inUse) > 0:
			return forgotten, refuse(Conflict, "%s was heard from in the last %s; drain it if it is a cell, and stop it first", name, quietEnough)
		default:
			return forgotten, refuse(NotFound, "there is no machine named %s; `belay cells` and `belay routers` list them", model.Quote(name))
		}
		return forgotten, nil
	})
}

func (c *Controller) forgetCell(tx *state.Tx, cell *model.Cell) {
	c.forgetMembers(tx, cell.Name)
	for _, slot := range slices.Collect(tx.SlotsOn(cell.Name)) {
		app := tx.App(slot.App)
		store(tx, app, lifecycle.Forget(c.world(tx), lifecycle.App{App: app, Slots: []*model.Slot{slot}}, cell.Name))
	}
	c.forgetRuns(tx, cell.Name)
	for _, proxy := range slices.Collect(tx.ProxiesOn(cell.Name)) {
		c.removeRouter(tx, proxy, "router.forgotten")
	}
	for _, stray := range slices.Collect(tx.StraysOn(cell.Name)) {
		removeStray(tx, cell, stray, "its cell was forgotten")
	}
	c.supersede(tx, runningOn(tx.Snapshot, cell.Name, kindUncordon), "a forget")
	tx.Delete(cell)
	tx.Emit(&model.Event{Type: "cell.forgotten", Cell: cell.Name})
	delete(c.contacts.cells, cell.Name)
}
