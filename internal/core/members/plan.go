package members

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

// World is all that the rules may know beyond the app itself.
type World struct {
	lifecycle.World
	// NewPort returns a port for an endpoint that it has not returned before, or zero if none is free.
	NewPort func() int32
}

// App is a stateful app with its slots, in the order of their indices.
type App struct {
	lifecycle.App
	// Volumes are those that were made for any app of its name.
	Volumes   []*model.Volume
	Endpoints []*model.Endpoint
	// Served holds the slots of the app that this one is the companion of, if any.
	Served []*model.Slot
	// Callers holds the slots of each app that refers to this one from a drained cell which has a member.
	Callers [][]*model.Slot
}

// Plan is what should change.
type Plan struct {
	lifecycle.Plan
	// Volumes are those that are new or have changed.
	Volumes                    []*model.Volume
	NewEndpoints, OldEndpoints []*model.Endpoint
}

const (
	pending  = model.State_STATE_PENDING
	starting = model.State_STATE_STARTING
	running  = model.State_STATE_RUNNING
	crashed  = model.State_STATE_CRASHED

	noReason = model.StopReason_STOP_REASON_UNSPECIFIED
	discard  = model.StopReason_STOP_REASON_DISCARD
	drain    = model.StopReason_STOP_REASON_DRAIN
	remove   = model.StopReason_STOP_REASON_REMOVE
	restart  = model.StopReason_STOP_REASON_RESTART
)

// planner applies rules to its own copy of an app. The plan is the difference.
type planner struct {
	World
	shared lifecycle.Shared
	stored App

	app     *model.App
	slots   []*model.Slot
	volumes []*model.Volume
	plan    Plan

	// wanted is the spec of the app's revision.
	wanted *model.Spec
	// asked holds the instances whose attempt some rule still wants.
	asked    map[string]bool
	restarts *lifecycle.Restarts
}

func newPlanner(w World, app App, timers lifecycle.Timers) *planner {
	seen := lifecycle.Meanwhile(app.App.App)
	p := &planner{
		World: w, shared: lifecycle.Share(w.World, seen, timers), stored: app,
		app: proto.CloneOf(seen), slots: clones(app.Slots), volumes: clones(app.Volumes),
		wanted: w.Spec(app.Name, seen.Revision), asked: map[string]bool{},
	}
	p.restarts = lifecycle.NewRestarts(p.spec, w.Cell)
	return p
}

func clones[M proto.Message](stored []M) []M {
	copies := make([]M, len(stored))
	for i, m := range stored {
		copies[i] = proto.CloneOf(m)
	}
	return copies
}

func (p *planner) finish() Plan {
	if app := lifecycle.Regate(p.stored.App.App, p.app); !proto.Equal(app, p.stored.App.App) {
		p.plan.App = app
	}
	for _, s := range p.slots {
		at, found := slices.BinarySearchFunc(p.stored.Slots, s.Index, func(s *model.Slot, index int32) int {
			return int(s.Index - index)
		})
		if !found || !proto.Equal(s, p.stored.Slots[at]) {
			p.plan.Slots = append(p.plan.Slots, s)
		}
	}
	for i, volume := range p.volumes {
		if i >= len(p.stored.Volumes) || !proto.Equal(volume, p.stored.Volumes[i]) {
			p.plan.Volumes = append(p.plan.Volumes, volume)
		}
	}
	return p.plan
}

func (p *planner) spec(revision int32) *model.Spec { return p.Spec(p.app.Name, revision) }

func (p *planner) slot(index int32) *model.Slot {
	return p.slots[slices.IndexFunc(p.slots, func(s *model.Slot) bool { return s.Index == index })]
}

// volume is the one that a slot's member has, or nil.
func (p *planner) volume(s *model.Slot) *model.Volume {
	if at := slices.IndexFunc(p.volumes, func(v *model.Volume) bool { return v.Id == s.Member.GetVolume() }); at >= 0 {
		return p.volumes[at]
	}
	return nil
}

// cell is the one that a slot's volume ties it to, or nil.
func (p *planner) cell(s *model.Slot) *model.Cell {
	if s.Member.GetCell() == "" {
		return nil
	}
	return p.Cell(s.Member.Cell)
}

// extra reports whether the app should have no member in this slot.
func (p *planner) extra(s *model.Slot) bool { return s.Index >= p.app.Instances }

// outdated reports whether a member must restart to have the app's revision.
func (p *planner) outdated(instance *model.Instance) bool {
	return p.restarts.Needed(instance, p.app.Revision)
}

// stopping is the instance that is on its way off a slot's volume, or nil.
func stopping(s *model.Slot) *model.Instance {
	if instance := s.OnVolume(); slices.Contains(s.Retiring, instance) {
		return instance
	}
	return nil
}

// parked reports whether a drain has stopped a member.
func (p *planner) parked(s *model.Slot) bool { return p.cell(s).GetCordoned() && s.OnVolume() == nil }
