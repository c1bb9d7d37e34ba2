package sim

import (
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

func hookOf(instance *model.Instance) *model.Attempt {
	if a := instance.GetMembership().GetAttempt(); a.Running() && a.Purpose == model.Purpose_PURPOSE_HOOK {
		return a
	}
	return nil
}

// checkMember holds a change of one of db's slots to the rules of hooks and stops.
func (w *world) checkMember(before, after *model.Slot) {
	if w.ledger.opened {
		return // The step may have been taken under either revision.
	}
	for role, instance := range after.Instances() {
		was, wasRole := before.Find(instance.Id)
		if hook := hookOf(instance); hook != nil && hook.Id != hookOf(was).GetId() {
			w.checkSettled(hook, after)
		}
		stop := instance.Membership.GetStop()
		if role == retiring && wasRole != retiring && stop != nil && instance.Ready {
			w.checkTurn(after, instance, stop)
		}
		if instance.Released && !was.GetReleased() && stop != nil && !stop.Forced && instance.Ready {
			spec, p := w.ledger.wanted().GetStateful(), w.running(instance.Id)
			if p != nil && spec.GetBeforeStop() != nil && !p.agreed[model.Purpose_PURPOSE_BEFORE_STOP] {
				w.broken(OneAtATime, "%s is released, and before_stop has not succeeded", instance.Id)
			}
		}
	}
}

func (l *ledger) wanted() *model.Spec { return l.specs[revision{db, l.apps[db].EffectiveRevision()}] }

// checkSettled states again what settled means, so that a change to the product's rule shows.
func (w *world) checkSettled(hook *model.Attempt, on *model.Slot) {
	l := w.ledger
	for index, slot := range l.members {
		wanted := int32(index) < l.apps[db].GetInstances()
		if !wanted && slot.GetMember() == nil {
			continue
		}
		c := slot.GetCurrent()
		cell, _ := l.records[state.Key{Kind: state.KindCell, Name: c.GetCell()}].(*model.Cell)
		if !wanted || !c.GetReady() || c.Mark != model.Mark_MARK_UNSPECIFIED || cell.GetCordoned() || cell.GetLost() ||
			!proto.Equal(l.specs[revision{db, c.Revision}].GetCommand(), l.wanted().GetCommand()) {
			w.broken(NoHookDuringChange, "the hook %s is sent to %s while db/%d is %v",
				hook.Name, on.Name(), index, slot)
		}
	}
}

// checkTurn holds that a member which serves is unrouted only with its guard's leave, and for a restart only
// while the others serve or were named together with it.
func (w *world) checkTurn(slot *model.Slot, instance *model.Instance, stop *model.Stop) {
	l := w.ledger
	if stop.Forced {
		if stop.Reason == model.StopReason_STOP_REASON_RESTART && instance.Mark == model.Mark_MARK_UNSPECIFIED {
			w.broken(OneAtATime, "%s serves, and is stopped with nothing asked", instance.Id)
		}
		return
	}
	p := w.running(instance.Id)
	if p != nil && l.wanted().Stateful.MayStop != nil && !p.agreed[model.Purpose_PURPOSE_MAY_STOP] {
		w.broken(OneAtATime, "%s is unrouted, and may_stop has not agreed", instance.Id)
	}
	for index, other := range l.members[:l.apps[db].GetInstances()] {
		together := instance.Membership.NamedFor != 0 && other.OnVolume().GetMembership().GetNamedFor() != 0
		if stop.Reason == model.StopReason_STOP_REASON_RESTART && other != slot && !other.GetCurrent().GetReady() &&
			!together {
			w.broken(OneAtATime, "%s is unrouted for a restart while db/%d does not serve", instance.Id, index)
		}
	}
}

// checkNoHook holds that no hook runs when a member is signalled, unless that has failed, or one of the two
// was cut off from its volume.
func (w *world) checkNoHook(stopped *process) {
	if w.losses.count > 0 || stopped.condition == lifecycle.NotLive ||
		stopped.condition == lifecycle.MissedStartTimeout || w.stateful.discarded[stopped.volume] {
		return
	}
	for _, c := range w.cells {
		for _, p := range c.processes {
			if p.alive && p.member != nil && p.running.GetPurpose() == model.Purpose_PURPOSE_HOOK &&
				!w.stateful.discarded[p.volume] {
				w.broken(NoHookDuringChange, "%s is signalled while the hook %s runs beside %s",
					stopped.id, p.running.Name, p.id)
			}
		}
	}
}

// checkOnlyCopy holds that a slot has one process, but for those on volumes that a user has discarded.
func (w *world) checkOnlyCopy(spawned *process) {
	for _, c := range w.cells {
		for _, p := range c.processes {
			if p != spawned && p.alive && p.member != nil && p.index == spawned.index &&
				!w.stateful.discarded[p.volume] && w.losses.count == 0 {
				w.broken(OneUser, "%s starts while %s still runs as db/%d", spawned.id, p.id, p.index)
			}
		}
	}
}

// checkVolume holds that only a user takes a volume from its slot.
func (w *world) checkVolume(before, after *model.Volume) {
	if before == nil || after.GetState() == before.State {
		return
	}
	asked := w.stateful.removed[before.Id] || w.stateful.discarded[before.Id]
	if !asked && (after != nil || w.ledger.records[state.Key{Kind: state.KindCell, Name: before.Cell}] != nil) {
		w.broken(NothingInUse, "the volume %s is taken from db/%d, and nobody asked", before.Id, before.Index)
	}
}

// checkEndpoint holds that one stays while a process runs that was started with its set.
func (w *world) checkEndpoint(before, after *model.Endpoint) {
	for _, c := range w.cells {
		for _, p := range c.processes {
			if after == nil && p.alive && p.member != nil && p.domain == before.Domain && w.ledger.has(p.born) {
				w.broken(NothingInUse, "the endpoint %s goes while %s runs", before.Name, p.id)
			}
		}
	}
}
