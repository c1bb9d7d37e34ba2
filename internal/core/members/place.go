package members

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

// Needs lists the members that should be placed now. Each asks only for the ports that its volume does not have.
func Needs(w lifecycle.World, app App) (needs []lifecycle.Need) {
	p := newPlanner(w, app, nil)
	for i, s := range p.slots {
		c, cell := s.Current, p.cell(s)
		//mutant:start-before-exit
		occupied := s.OnVolume() != nil
		if c.GetState() != pending || occupied || cell.GetLost() || cell.GetCordoned() || !p.hasEndpoint(s) {
			continue
		}
		need := lifecycle.NeedOf(w, app.Slots[i])
		for _, name := range p.SpecOf(c.Revision).PortNames() {
			if p.volume(s).GetPorts()[name] != 0 {
				need.Ports--
			}
		}
		if member := s.Member; member.Cell != "" {
			// It is tied to its volume's cell, where the memory of its last instance is still reserved.
			need.Only = member.Cell
			need.Frees = map[string]int64{member.Cell: member.Memory}
		}
		needs = append(needs, need)
	}
	return needs
}

// Placed reserves room for a member's instance, and gives it a volume if it has none. The room has the
// ports that its Need asked for.
func Placed(w lifecycle.World, stored *model.Slot, volume *model.Volume, room lifecycle.Room) lifecycle.Plan {
	v := proto.CloneOf(volume)
	if v == nil {
		v = &model.Volume{
			Id: w.NewID(), App: stored.App, Index: stored.Index, Cell: room.Cell.Name,
			State: kept, CreatedAt: timestamppb.New(w.Now),
		}
	}
	fresh := room.Ports
	room.Ports = nil
	for _, name := range w.Spec(stored.App, stored.Current.Revision).PortNames() {
		if v.Ports[name] == 0 {
			set(&v.Ports, name, fresh[0])
			fresh = fresh[1:]
		}
		room.Ports = append(room.Ports, v.Ports[name])
	}
	s := lifecycle.Placed(stored, room)
	s.Member.Volume, s.Member.Cell = v.Id, v.Cell
	s.Member.Memory = room.Memory
	return lifecycle.Plan{Slots: []*model.Slot{s}, Volumes: []*model.Volume{v}}
}
