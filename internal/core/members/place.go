package members

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

// Need is a member whose next instance needs room.
type Need struct {
	Slot *model.Slot
	// Ports is how many it needs beyond those of its volume.
	Ports int
}

// Needs lists the members that should be placed now.
func Needs(w lifecycle.World, app App) (needs []Need) {
	p := newPlanner(w, app, nil)
	for i, s := range p.slots {
		c, cell := s.Current, p.cell(s)
		//mutant:start-before-exit
		occupied := s.OnVolume() != nil
		if c.GetState() != pending || occupied || cell.GetLost() || cell.GetCordoned() || !p.hasEndpoint(s) {
			continue
		}
		need := Need{Slot: app.Slots[i]}
		for _, name := range p.spec(c.Revision).PortNames() {
			if p.volume(s).GetPorts()[name] == 0 {
				need.Ports++
			}
		}
		needs = append(needs, need)
	}
	return needs
}

// Placed reserves room for a member's instance, and gives it a volume if it has none. The room has the
// ports that its Need asked for.
func Placed(
	w lifecycle.World, app *model.App, stored *model.Slot, volume *model.Volume, room lifecycle.Room,
) lifecycle.Plan {
	one := App{App: lifecycle.App{App: app, Slots: []*model.Slot{stored}}}
	if volume != nil {
		one.Volumes = []*model.Volume{volume}
	}
	p := newPlanner(w, one, nil)
	if volume == nil {
		p.volumes = append(p.volumes, &model.Volume{
			Id: p.NewID(), App: app.Name, Index: stored.Index, Cell: room.Cell.Name,
			State: kept, CreatedAt: timestamppb.New(p.Now),
		})
	}
	v := p.volumes[0]
	fresh := room.Ports
	room.Ports = nil
	for _, name := range p.spec(stored.Current.Revision).PortNames() {
		if v.Ports[name] == 0 {
			set(&v.Ports, name, fresh[0])
			fresh = fresh[1:]
		}
		room.Ports = append(room.Ports, v.Ports[name])
	}
	s := lifecycle.Placed(stored, room)
	s.Member.Volume, s.Member.Cell = v.Id, v.Cell
	s.Member.Memory = room.Memory
	p.slots[0] = s
	return p.finish()
}
