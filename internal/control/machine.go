package control

import (
	"bytes"
	"context"
	"crypto/sha256"
	"regexp"
	"slices"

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
	processID   = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	versionText = regexp.MustCompile(`^[!-~]{0,100}$`)
)

func validateProcess(id, version string) error {
	if !processID.MatchString(id) || !versionText.MatchString(version) {
		return refuse(Invalid, "%s and %s are not a process's ID and its version", model.Quote(id), model.Quote(version))
	}
	return nil
}

// Forgotten is what Forget gave up on.
type Forgotten struct {
	Cell    bool
	Routers int32
}

// Forget gives up on the cell and the routers of a name, as far as they are silent or drained.
func (c *Controller) Forget(ctx context.Context, name string) (Forgotten, error) {
	return ask(ctx, c, func(tx *state.Tx) (Forgotten, error) {
		var forgotten Forgotten
		owners, known := set{}, false
		if cell := tx.Cell(name); cell != nil {
			known = true
			drained := cell.Cordoned && tx.Load(name).Instances == 0
			if drained || cell.Lost || c.contacts.silence(c.contacts.cells[name].heard, tx.Now) >= quietEnough {
				c.forgetCell(tx, cell)
				owners[cell.Owner], forgotten.Cell = true, true
			}
		}
		for _, router := range slices.Collect(tx.Routers()) {
			if router.Name != name {
				continue
			}
			known = true
			if router.LostAt != 0 || c.contacts.silence(c.contacts.routers[router.Id].heard, tx.Now) >= quietEnough {
				c.removeRouter(tx, router, "router.forgotten")
				owners[router.Owner] = true
				forgotten.Routers++
			}
		}

		switch {
		case !known:
			return forgotten, refuse(NotFound, "there is no cell or router named %s; `belay cells` and `belay routers` list them", model.Quote(name))
		case len(owners) == 0:
			return forgotten, refuse(Conflict, "%s was heard from in the last %s; drain it or stop it first", name, quietEnough)
		}
		dropIdleTokens(tx, name, owners)
		return forgotten, nil
	})
}

func (c *Controller) forgetCell(tx *state.Tx, cell *model.Cell) {
	for _, slot := range slices.Collect(tx.SlotsOn(cell.Name)) {
		app := tx.App(slot.App)
		store(tx, app, lifecycle.Forget(c.world(tx), lifecycle.App{App: app, Slots: []*model.Slot{slot}}, cell.Name))
	}
	c.supersede(tx, runningOn(tx.Snapshot, cell.Name, kindUncordon), "a forget")
	tx.Delete(cell)
	tx.Emit(&model.Event{Type: "cell.forgotten", Cell: cell.Name})
	delete(c.contacts.cells, cell.Name)
}

// dropIdleTokens revokes those of these machines' tokens that no longer speak for a cell or a router.
func dropIdleTokens(tx *state.Tx, name string, owners set) {
	delete(owners, tx.Cell(name).GetOwner())
	for router := range tx.Routers() {
		delete(owners, router.Owner)
	}
	for _, id := range owners.sorted() {
		tx.Delete(&model.Token{Id: id})
	}
}
