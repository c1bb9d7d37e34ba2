package members

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/rollout"
)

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
	lifecycle.World
	pass   lifecycle.Pass
	stored App

	app     *model.App
	slots   []*model.Slot
	volumes []*model.Volume
	plan    lifecycle.Plan

	// goal is the revision that all members are to get, and goalSpec is its spec.
	goal     int32
	goalSpec *model.Spec
	// instances is how many members the app should have now.
	instances int32
	// inactive says that the app is deleted, or has no released revision.
	inactive bool

	// wantsAttempt holds the instances whose attempt some rule still wants.
	wantsAttempt map[string]bool
	restarts     *rollout.Restarts
}

func newPlanner(w lifecycle.World, stored App, timers lifecycle.Timers) *planner {
	app := proto.CloneOf(stored.App.App)
	p := &planner{
		World: w, pass: lifecycle.NewPass(w, stored.App, timers), stored: stored,
		app: app, slots: clones(stored.Slots), volumes: clones(stored.Volumes),
		goal: rollout.Goal(app), instances: rollout.Instances(app), inactive: rollout.Inactive(app),
		wantsAttempt: map[string]bool{},
	}
	p.goalSpec = p.spec(p.goal)
	p.restarts = rollout.NewRestarts(p.spec, w.Cell)
	return p
}

func clones[M proto.Message](stored []M) []M {
	copies := make([]M, len(stored))
	for i, m := range stored {
		copies[i] = proto.CloneOf(m)
	}
	return copies
}

func (p *planner) finish() lifecycle.Plan {
	if !proto.Equal(p.app, p.stored.App.App) {
		p.plan.App = p.app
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

// volume is the one that a slot's member has, or nil.
func (p *planner) volume(s *model.Slot) *model.Volume {
	return find(p.volumes, func(v *model.Volume) bool { return v.Id == s.Member.GetVolume() })
}

// cell is the one that a slot's volume ties it to, or nil.
func (p *planner) cell(s *model.Slot) *model.Cell {
	if s.Member.GetCell() == "" {
		return nil
	}
	return p.Cell(s.Member.Cell)
}

// target is what a slot should have in place of an instance, which may be nil.
func (p *planner) target(s *model.Slot, instance *model.Instance) rollout.Target {
	return rollout.For(p.app, s.Index, instance.GetRevision())
}

// extra reports whether the app should have no member in this slot.
func (p *planner) extra(s *model.Slot) bool { return !p.target(s, nil).Wanted }

// outdated reports whether a member must restart to have the app's revision.
func (p *planner) outdated(instance *model.Instance) bool {
	return p.restarts.Needed(instance, p.goal)
}

// stopping is the instance that is on its way off a slot's volume, or nil.
func stopping(s *model.Slot) *model.Instance {
	if instance := s.OnVolume(); slices.Contains(s.Retiring, instance) {
		return instance
	}
	return nil
}

// beingStopped reports whether a member is on its way off its volume by plan, and not because it failed.
func beingStopped(s *model.Slot) bool { return stopping(s).GetMembership().GetStop() != nil }

// stoppedByDrain reports whether a member is stopped until its cell is uncordoned.
func (p *planner) stoppedByDrain(s *model.Slot) bool {
	return p.cell(s).GetCordoned() && s.OnVolume() == nil
}

// find returns the first element that matches, or nil.
func find[T any](list []*T, match func(*T) bool) *T {
	if at := slices.IndexFunc(list, match); at >= 0 {
		return list[at]
	}
	return nil
}

// set adds an entry to a stored map, which is nil while it is empty.
func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
