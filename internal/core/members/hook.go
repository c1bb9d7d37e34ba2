package members

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/rollout"
)

// A hook is pending when a live file that names it has changed, or when its occasion has been triggered. The app's
// stored Debts have the commit of each trigger, and as Payments, the members on which each hook has run since.

// maxHookFailures is how often in a row a hook may fail before its deploy is reported as failed. It stays pending.
const maxHookFailures = 5

func runsHook(instance *model.Instance) bool {
	attempt := instance.GetMembership().GetAttempt()
	return attempt.Running() && attempt.Purpose == model.Purpose_PURPOSE_HOOK
}

func (p *planner) anyHookRuns() bool {
	//mutant:stop-during-hook
	return slices.ContainsFunc(p.slots, func(s *model.Slot) bool { return runsHook(s.OnVolume()) })
}

// Trigger makes the hooks that follow an occasion pending on all members. It changes the app that it is given.
func Trigger(app *model.App, occasion model.Occasion, seq uint64) {
	app.Debts = cmp.Or(app.Debts, new(model.Debts))
	set(&app.Debts.Occasions, int32(occasion), seq)
}

// triggeredIn is the commit that last triggered an occasion, or zero if no hook is pending for it.
func (p *planner) triggeredIn(occasion model.Occasion) uint64 {
	return p.App.Debts.GetOccasions()[int32(occasion)]
}

// pendingHook is a hook that has yet to succeed, and the member to run it next.
type pendingHook struct {
	name string
	slot *model.Slot
	// after is the occasion that it is pending for. It is unspecified if a live file has changed.
	after model.Occasion
}

// pendingHooks lists first the hooks that live files need, and then those that follow each occasion.
func (p *planner) pendingHooks() (list []pendingHook) {
	hooks := p.goalSpec.GetStateful().GetHooks()
	digests := p.goalSpec.LiveFiles()
	for _, name := range slices.Sorted(maps.Keys(hooks)) {
		needsFiles := func(s *model.Slot) bool { return p.needsFiles(s, name, digests) }
		needsRun := func(s *model.Slot) bool { return p.needsRun(s, name, hooks[name]) }
		if s := find(p.slots, needsFiles); s != nil {
			list = append(list, pendingHook{name: name, slot: s})
		} else if s := find(p.slots, needsRun); s != nil {
			list = append(list, pendingHook{name: name, slot: s, after: hooks[name].After})
		}
	}
	slices.SortStableFunc(list, func(a, b pendingHook) int { return cmp.Compare(a.after, b.after) })
	return list
}

// needsFiles reports whether a member that will not restart has yet to apply one of a hook's files.
func (p *planner) needsFiles(s *model.Slot, hook string, digests map[string]string) bool {
	instance := s.OnVolume()
	if !instance.Assigned() || p.extra(s) || p.due(instance) {
		return false
	}
	for path, digest := range digests {
		if p.goalSpec.Files[path].OnChange == hook && instance.Membership.Applied[path] != digest {
			return true
		}
	}
	return false
}

// needsRun reports whether a hook has yet to run on a member since its occasion was triggered.
func (p *planner) needsRun(s *model.Slot, name string, hook *model.Hook) bool {
	trigger := p.triggeredIn(hook.After)
	if trigger == 0 || p.extra(s) {
		return false
	}
	runs := p.App.Debts.Payments[name]
	return runs.GetOccasion() != trigger ||
		hook.RunOn == model.RunOn_RUN_ON_EACH && !slices.Contains(runs.Indices, s.Index)
}

// runHooks starts one hook at a time, and only while the app is settled.
func (p *planner) runHooks() {
	if p.App.Paused || p.anyHookRuns() || !p.settled() {
		return
	}
	list := p.pendingHooks()
	if len(list) == 0 {
		p.App.Debts = nil
		return
	}
	name, s := list[0].name, list[0].slot
	c := s.Current
	hook := p.goalSpec.Stateful.Hooks[name]
	p.attempt(c, &model.Attempt{
		Purpose: model.Purpose_PURPOSE_HOOK, Name: name, Command: hook.Command, Timeout: hook.Timeout,
		// With the revision in its environment, a failing hook is tried again at once when its files change.
		Env:      map[string]string{"BELAY_HOOK": name, "BELAY_REVISION": strconv.Itoa(int(c.Revision))},
		Occasion: p.triggeredIn(hook.After),
	})
	// Until the hook succeeds, nobody knows what the member has applied. So a rollback must run it too.
	maps.DeleteFunc(c.Membership.Applied, func(path, _ string) bool {
		return p.goalSpec.Files[path].GetOnChange() == name
	})
	if a := c.Membership.Attempt; a.Failures >= maxHookFailures && rollout.Unproven(p.App) {
		p.plan.Failure = lifecycle.NewCrash(s, c, a.Reason, p.Now)
		p.plan.Failure.Hook = name
		p.plan.Failure.Output = a.Output
	}
}

// recordHookRun takes in a hook that has succeeded on a member. The run counts for the files as they were when it
// started, and for the trigger that it was started for.
func (p *planner) recordHookRun(s *model.Slot) {
	instance := s.OnVolume()
	attempt := instance.GetMembership().GetAttempt()
	if attempt.GetPurpose() != model.Purpose_PURPOSE_HOOK || !attempt.Passed {
		return
	}
	instance.Membership.Attempt = nil

	spec := p.SpecOf(instance.Revision)
	countsForAll := spec.Stateful.Hooks[attempt.Name].GetRunOn() == model.RunOn_RUN_ON_ONE
	for _, other := range p.slots {
		member := other.OnVolume()
		if !member.Assigned() || other != s && !countsForAll {
			continue
		}
		for path, digest := range spec.LiveFiles() {
			if spec.Files[path].OnChange == attempt.Name {
				set(&member.Membership.Applied, path, digest)
			}
		}
	}

	if attempt.Occasion == 0 || p.App.Debts == nil {
		return
	}
	runs := p.App.Debts.Payments[attempt.Name]
	if runs.GetOccasion() != attempt.Occasion {
		runs = &model.Payment{Occasion: attempt.Occasion}
		set(&p.App.Debts.Payments, attempt.Name, runs)
	}
	if !slices.Contains(runs.Indices, s.Index) {
		runs.Indices = append(runs.Indices, s.Index)
	}
}
