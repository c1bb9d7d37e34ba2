package members

import (
	"iter"
	"slices"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

// State is the part of the store that the rules for members read. Lookups return nil for what does not exist.
type State interface {
	lifecycle.State
	App(name string) *model.App
	Apps() iter.Seq[*model.App]
	Revision(app string, number int32) *model.Revision
	Revisions(app string) iter.Seq[*model.Revision]
	References(app string, revision int32) []model.Reference
	Cell(name string) *model.Cell
	Slot(app string, index int32) *model.Slot
	SlotsOn(cell string) iter.Seq[*model.Slot]
	OrphansOn(cell string) iter.Seq[*model.Stray]
	Volume(cell, id string) *model.Volume
	VolumesOf(app string) iter.Seq[*model.Volume]
	VolumesOn(cell string) iter.Seq[*model.Volume]
	EndpointsOf(app string) iter.Seq[*model.Endpoint]
}

// App is a stateful app with all that its rules look at.
type App struct {
	lifecycle.App
	// Volumes are those that were made for any app of its name.
	Volumes   []*model.Volume
	Endpoints []*model.Endpoint
	// OwnerSlots are those of the app that this one is the companion of, if any.
	OwnerSlots []*model.Slot
	// Callers are the stateless apps that refer to this one from a drained cell which has one of its members.
	Callers []lifecycle.App
}

// Load gathers a stateful app from the store.
func Load(s State, stored *model.App) App {
	app := App{
		App:       lifecycle.Load(s, stored),
		Volumes:   slices.Collect(s.VolumesOf(stored.Name)),
		Endpoints: slices.Collect(s.EndpointsOf(stored.Name)),
	}
	if name := StatefulOf(s, stored).GetPartOf(); s.App(name).GetStateful() {
		app.OwnerSlots = slices.Collect(s.Slots(name))
	}
	for _, name := range drainedCallers(s, app.App) {
		app.Callers = append(app.Callers, lifecycle.Load(s, s.App(name)))
	}
	return app
}

func drainedCallers(s State, app lifecycle.App) (names []string) {
	refersToApp := func(r model.Reference) bool { return r.App == app.Name }
	for _, member := range app.Slots {
		cell := member.Member.GetCell()
		if !app.Referenced || !s.Cell(cell).GetCordoned() {
			continue
		}
		for slot := range s.SlotsOn(cell) {
			for _, instance := range slot.Instances() {
				if slot.Member == nil && slices.ContainsFunc(s.References(slot.App, instance.Revision), refersToApp) {
					names = append(names, slot.App)
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// OnCell lists the slots whose members have their volumes on a cell.
func OnCell(s State, cell string) (slots []*model.Slot) {
	for volume := range s.VolumesOn(cell) {
		if slot := s.Slot(volume.App, volume.Index); slot.GetMember().GetVolume() == volume.Id {
			slots = append(slots, slot)
		}
	}
	return slots
}
