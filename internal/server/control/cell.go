package control

import (
	"context"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// Succession is what an agent knows of its cell's runs, and what it learns by trying to join.
type Succession struct {
	// Holder is the run that it would take over from. An agent learns that by asking, so the late join of a dead
	// one names a run that has been replaced, and changes nothing.
	Holder string
	// Joined is where it joined, or zero.
	Joined state.Position
}

// JoinCell stores a new run of a machine's cell and what it offers, if it names the run that is stored.
// It returns the holder afterwards, and if that is this run, where it joined.
func (c *Controller) JoinCell(
	ctx context.Context, machine *model.Token, offer *model.Cell, known Succession,
) (Succession, error) {
	if err := validateOffer(offer); err != nil {
		return Succession{}, err
	}
	return Ask(ctx, c, func(tx *state.Tx) (Succession, error) {
		if err := checkEnrolled(tx.Snapshot, machine); err != nil {
			return Succession{}, err
		}
		old := tx.Cell(machine.Machine)
		if old != nil && old.Owner != machine.Id {
			return Succession{}, refuse(Conflict, "another machine is the cell %s; give this one another --name, "+
				"or if that one is gone for good, run `belay forget %s`",
				old.Name, old.Name)
		}
		switch {
		case old.GetRun() == offer.Run:
			return Succession{old.Run, state.Position{Term: tx.Term(), Seq: old.JoinedAt}}, nil
		case tx.Follows(known.Joined):
			// The store has not lost its join, so it was replaced or forgotten.
			_, err := OwnCell(tx.Snapshot, machine, offer.Run)
			return Succession{}, err
			//mutant:late-join-counts
		case old.GetRun() != known.Holder:
			return Succession{Holder: old.GetRun()}, nil
		}
		for other := range tx.Cells() {
			if other.Ip == offer.Ip && other != old {
				return Succession{}, refuse(Conflict, "the cell %s already has the address %s; "+
					"give each cell its own --ip (on one machine, 127.0.0.2 and so on)",
					other.Name, other.Ip)
			}
		}

		cell := proto.CloneOf(offer)
		cell.Name, cell.Owner, cell.JoinedAt = machine.Machine, machine.Id, tx.Seq()
		// A lost cell is back only with its first report, which says what has become of its instances.
		cell.Cordoned, cell.AllowDowntime, cell.Lost = old.GetCordoned(), old.GetAllowDowntime(), old.GetLost()
		tx.Put(cell)
		tx.Emit(&model.Event{Type: "cell.joined", Cell: cell.Name})
		if old == nil {
			// The drain of a forgotten cell of this name would wait for what is placed on this one.
			c.supersede(tx, runningOn(tx.Snapshot, cell.Name, kindDrain), "a new cell of that name")
		}
		if old != nil && old.Ip != cell.Ip {
			// Routers have its instances under the old address.
			for _, slot := range slices.Collect(tx.SlotsOn(cell.Name)) {
				app := tx.App(slot.App)
				store(tx, app, lifecycle.Restart(c.world(tx), lifecycle.App{App: app, Slots: []*model.Slot{slot}}))
			}
		}
		c.contacts.cells[cell.Name] = cellContact{heard: tx.Now}
		return Succession{cell.Run, state.Position{Term: tx.Term(), Seq: cell.JoinedAt}}, nil
	})
}

func validateOffer(offer *model.Cell) error {
	ip, err := netip.ParseAddr(offer.Ip)
	switch {
	case err != nil || ip.IsUnspecified() || ip.IsMulticast() || ip.Zone() != "" || ip.Unmap().String() != offer.Ip:
		return refuse(Invalid, "%s is not an address at which a cell can be reached", model.Quote(offer.Ip))
	case offer.Memory <= 0:
		return refuse(Invalid, "a cell must offer some memory")
	case offer.FirstPort < 1 || offer.LastPort > 65535 || offer.FirstPort > offer.LastPort:
		return refuse(Invalid, "%d-%d is not a range of ports", offer.FirstPort, offer.LastPort)
	case offer.Disk < 0:
		return refuse(Invalid, "a cell cannot offer less than no disk")
	case len(offer.Tags) > model.MaxTags || len(offer.Stacks) > model.MaxTags:
		return refuse(Invalid, "a cell has at most %d tags, and as many stacks", model.MaxTags)
	}
	if offer.Zone != "" {
		if err := model.ValidateLabel("zone", offer.Zone); err != nil {
			return invalid(err)
		}
	}
	for _, label := range slices.Concat(offer.Tags, offer.Stacks) {
		if err := model.ValidateLabel("tag or stack", label); err != nil {
			return invalid(err)
		}
	}
	return validateProcess(offer.Run, offer.Version)
}

// OwnCell returns a machine's cell, if run is the last to have joined as it.
func OwnCell(s *state.Snapshot, machine *model.Token, run string) (*model.Cell, error) {
	if err := checkEnrolled(s, machine); err != nil {
		return nil, err
	}
	cell := s.Cell(machine.Machine)
	switch {
	case cell.GetOwner() != machine.Id:
		return nil, refuse(Conflict, "this machine is not the cell %s: it has not joined, or was forgotten",
			machine.Machine)
	case cell.Run != run:
		return nil, refuse(Conflict, "another process has joined as the cell %s; was its data folder copied?",
			cell.Name)
	}
	return cell, nil
}

// ReportAbilities stores what a cell can do, if that has changed.
func (c *Controller) ReportAbilities(
	ctx context.Context, machine *model.Token, run string, abilities *model.Abilities,
) error {
	if abilities == nil || proto.Equal(abilities, c.writer.Snapshot().Cell(machine.Machine).GetAbilities()) {
		return nil
	}
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		cell, err := OwnCell(tx.Snapshot, machine, run)
		if err != nil {
			return err
		}
		cell = proto.CloneOf(cell)
		cell.Abilities = abilities
		tx.Put(cell)
		message := "it can run containers"
		if !abilities.Containers {
			message = "it cannot start containers: " + abilities.ContainerProblem
		}
		tx.Emit(&model.Event{Type: "cell.changed", Cell: cell.Name, Message: message})
		return nil
	})
}
