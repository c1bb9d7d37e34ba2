package members

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/rollout"
)

const (
	pending = model.State_STATE_PENDING
	running = model.State_STATE_RUNNING

	noReason = model.StopReason_STOP_REASON_UNSPECIFIED
	discard  = model.StopReason_STOP_REASON_DISCARD
	drain    = model.StopReason_STOP_REASON_DRAIN
	remove   = model.StopReason_STOP_REASON_REMOVE
	restart  = model.StopReason_STOP_REASON_RESTART
)

// planner applies rules to its own copy of an app. The plan is the difference.
type planner struct {
	lifecycle.Pass
	stored App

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
}

func newPlanner(w lifecycle.World, stored App, timers lifecycle.Timers) *planner {
	app := proto.CloneOf(stored.App.App)
	p := &planner{
		Pass:   lifecycle.NewPass(w, lifecycle.App{App: app, Slots: stored.Slots}, timers),
		stored: stored, slots: clones(stored.Slots), volumes: clones(stored.Volumes),
		goal: rollout.Goal(app), instances: rollout.Instances(app), inactive: rollout.Inactive(app),
		wantsAttempt: map[string]bool{},
	}
	p.goalSpec = p.SpecOf(p.goal)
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
	if !proto.Equal(p.App, p.stored.App.App) {
		p.plan.App = p.App
	}
	for _, s := range p.slots {
		stored := find(p.stored.Slots, func(other *model.Slot) bool { return other.Index == s.Index })
		if !proto.Equal(s, stored) {
			p.plan.Slots = append(p.plan.Slots, s)
		}
	}
	for i, volume := range p.volumes {
		if !proto.Equal(volume, p.stored.Volumes[i]) {
			p.plan.Volumes = append(p.plan.Volumes, volume)
		}
	}
	return p.plan
}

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

// extra reports whether the app should have no member in this slot.
func (p *planner) extra(s *model.Slot) bool { return !p.Target(s, nil).Wanted }

// outdated reports whether a member must restart to have the app's revision.
func (p *planner) outdated(instance *model.Instance) bool {
	return p.Restarts().Needed(instance, p.goal)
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
