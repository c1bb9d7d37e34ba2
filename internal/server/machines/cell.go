package machines

import (
	"context"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Takeover is what an agent knows of its cell's runs, and what it learns by trying to join.
type Takeover struct {
	// Holder is the run that it would take over from. An agent learns that by asking, so the late join of a dead
	// one names a run that has been replaced, and changes nothing.
	Holder string
	// Joined is where it joined, or zero.
	Joined state.Position
}

// JoinCell stores a new run of a machine's cell and its valid offer, if the agent names the run that is stored.
// It returns the holder afterwards, and if that is this run, where it joined.
func (r *Registry) JoinCell(tx *state.Tx, machine *model.Token, offer *model.Cell, known Takeover) (Takeover, error) {
	if err := auth.CheckEnrolled(tx.Snapshot, machine); err != nil {
		return Takeover{}, err
	}
	old := tx.Cell(machine.Machine)
	switch {
	case old != nil && old.Owner != machine.Id:
		return Takeover{}, refusal.Conflict("another machine is the cell %s; give this one another --name, "+
			"or if that one is gone for good, run `belay forget %[1]s`", old.Name)
	case old.GetRun() == offer.Run:
		return Takeover{old.Run, state.Position{Term: tx.Term(), Seq: old.JoinedAt}}, nil
	case tx.Follows(known.Joined):
		// The store has not lost its join, so it was replaced or forgotten.
		_, err := OwnCell(tx.Snapshot, machine, offer.Run)
		return Takeover{}, err
		//mutant:late-join-counts
	case old.GetRun() != known.Holder:
		return Takeover{Holder: old.GetRun()}, nil
	}
	for other := range tx.Cells() {
		if other.Ip == offer.Ip && other != old {
			return Takeover{}, refusal.Conflict("the cell %s already has the address %s; "+
				"give each cell its own --ip (on one machine, 127.0.0.2 and so on)", other.Name, other.Ip)
		}
	}

	cell := proto.CloneOf(offer)
	cell.Name, cell.Owner = machine.Machine, machine.Id
	cell.JoinedAt = tx.Seq()
	cell.Cordoned, cell.AllowDowntime = old.GetCordoned(), old.GetAllowDowntime()
	// A lost cell is back only with its first report, which says what has become of its instances.
	cell.Lost = old.GetLost()
	tx.Put(cell)
	tx.Emit(&model.Event{Type: "cell.joined", Cell: cell.Name})
	if old == nil {
		// The drain of a forgotten cell of this name would wait for what is placed on this one.
		r.operations.SupersedeOn(tx, cell.Name, "a new cell of that name", operations.Drain)
	}
	r.cells[cell.Name] = cellHeartbeat{at: tx.Now}
	return Takeover{cell.Run, state.Position{Term: tx.Term(), Seq: cell.JoinedAt}}, nil
}

// Heartbeat takes in a cell's numbered report, and calls observe for its contents. It ignores one that comes late.
func (r *Registry) Heartbeat(tx *state.Tx, cell *model.Cell, number uint64, observe func()) {
	if number <= r.cells[cell.Name].number {
		return
	}
	if cell.Lost {
		cell = proto.CloneOf(cell)
		cell.Lost = false
		tx.Put(cell)
		tx.Emit(&model.Event{Type: "cell.returned", Cell: cell.Name})
		defer emitReadiness(tx, cell) // The report comes first, since it may say otherwise.
	}
	observe()
	r.cells[cell.Name] = cellHeartbeat{at: tx.Now, number: number, lastEvent: tx.NextEvent() - 1}
}

// emitReadiness tells of the instances whose readiness changes because their cell was lost or has returned. Current
// and suspect ones are left out, since they change their role, and that event says it.
func emitReadiness(tx *state.Tx, cell *model.Cell) {
	for slot := range tx.SlotsOn(cell.Name) {
		for role, instance := range slot.Instances() {
			keepsRole := role == model.Role_ROLE_OUTGOING || role == model.Role_ROLE_RETIRING
			if !keepsRole || !instance.Ready || instance.Cell != cell.Name {
				continue
			}
			event := lifecycle.InstanceEvent(slot, "instance.ready", instance, role)
			event.Instance.Ready = model.KnownReady(true, role, cell)
			if cell.Lost {
				event.Type, event.Message = "instance.unready", "its cell is silent"
			}
			tx.Emit(event)
		}
	}
}

// ForgetCell removes the record of a cell that has nothing left on it.
func (r *Registry) ForgetCell(tx *state.Tx, cell *model.Cell) {
	tx.Delete(cell)
	tx.Emit(&model.Event{Type: "cell.forgotten", Cell: cell.Name})
	delete(r.cells, cell.Name)
}

// ValidateOffer refuses what no cell could offer.
func ValidateOffer(offer *model.Cell) error {
	ip, err := netip.ParseAddr(offer.Ip)
	switch {
	case err != nil || ip.IsUnspecified() || ip.IsMulticast() || ip.Zone() != "" || ip.Unmap().String() != offer.Ip:
		return refusal.Invalid("%s is not an address at which a cell can be reached", model.Quote(offer.Ip))
	case offer.Memory <= 0:
		return refusal.Invalid("a cell must offer some memory")
	case offer.FirstPort < 1 || offer.LastPort > 65535 || offer.FirstPort > offer.LastPort:
		return refusal.Invalid("%d-%d is not a range of ports", offer.FirstPort, offer.LastPort)
	case offer.Disk < 0:
		return refusal.Invalid("a cell cannot offer less than no disk")
	case len(offer.Tags) > model.MaxTags || len(offer.Stacks) > model.MaxTags:
		return refusal.Invalid("a cell has at most %d tags, and as many stacks", model.MaxTags)
	}
	if offer.Zone != "" {
		if err := model.ValidateLabel("zone", offer.Zone); err != nil {
			return refusal.IfInvalid(err)
		}
	}
	for _, label := range slices.Concat(offer.Tags, offer.Stacks) {
		if err := model.ValidateLabel("tag or stack", label); err != nil {
			return refusal.IfInvalid(err)
		}
	}
	return validateProcess(offer.Run, offer.Version)
}

// OwnCell returns a machine's cell, if run is the last to have joined as it.
func OwnCell(s *state.Snapshot, machine *model.Token, run string) (*model.Cell, error) {
	if err := auth.CheckEnrolled(s, machine); err != nil {
		return nil, err
	}
	cell := s.Cell(machine.Machine)
	switch {
	case cell.GetOwner() != machine.Id:
		return nil, refusal.Conflict("this machine is not the cell %s: it has not joined, or was forgotten",
			machine.Machine)
	case cell.Run != run:
		return nil, refusal.Conflict("another process has joined as the cell %s; was its data folder copied?",
			cell.Name)
	}
	return cell, nil
}

// ReportAbilities stores what a cell can do, if that has changed.
func ReportAbilities(
	ctx context.Context, writer *state.Writer, machine *model.Token, run string, abilities *model.Abilities,
) error {
	if abilities == nil || proto.Equal(abilities, writer.Snapshot().Cell(machine.Machine).GetAbilities()) {
		return nil
	}
	return writer.Do(ctx, func(tx *state.Tx) error {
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
