package members

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/rollout"
)

// hookTries is how often in a row a hook may fail before its deploy is reported as failed. It stays owed.
const hookTries = 5

func runsHook(instance *model.Instance) bool {
	attempt := instance.GetMembership().GetAttempt()
	return attempt.Running() && attempt.Purpose == model.Purpose_PURPOSE_HOOK
}

func (p *planner) hookRuns() bool {
	//mutant:stop-during-hook
	return slices.ContainsFunc(p.slots, func(s *model.Slot) bool { return runsHook(s.OnVolume()) })
}

// occasion makes the hooks that follow it owed, from the start.
func (p *planner) occasion(o model.Occasion) { Trigger(p.app, o, p.Seq) }

// Trigger notes an occasion on an app that the caller has yet to store.
func Trigger(app *model.App, o model.Occasion, seq uint64) {
	app.Debts = cmp.Or(app.Debts, new(model.Debts))
	if app.Debts.Occasions == nil {
		app.Debts.Occasions = map[int32]uint64{}
	}
	app.Debts.Occasions[int32(o)] = seq
}

func (p *planner) owes(o model.Occasion) bool { return p.app.Debts.GetOccasions()[int32(o)] != 0 }

// debt is a hook that is owed, and the member to run it next.
type debt struct {
	name string
	hook *model.Hook
	slot *model.Slot
	// forFiles says that a live file of its has changed.
	forFiles bool
}

// debts lists what is owed: first what live files need, and then what follows each occasion.
func (p *planner) debts() (debts []debt) {
	hooks, files := p.goalSpec.GetStateful().GetHooks(), p.goalSpec.LiveFiles()
	for _, name := range slices.Sorted(maps.Keys(hooks)) {
		hook := hooks[name]
		if at := slices.IndexFunc(p.slots, func(s *model.Slot) bool { return p.lacksFiles(s, name, files) }); at >= 0 {
			debts = append(debts, debt{name, hook, p.slots[at], true})
		} else if at := slices.IndexFunc(p.slots,
			func(s *model.Slot) bool { return p.lacksRun(s, name, hook) }); at >= 0 {
			debts = append(debts, debt{name, hook, p.slots[at], false})
		}
	}
	rank := func(d debt) model.Occasion {
		if d.forFiles {
			return model.Occasion_OCCASION_UNSPECIFIED
		}
		return d.hook.After
	}
	slices.SortStableFunc(debts, func(a, b debt) int { return cmp.Compare(rank(a), rank(b)) })
	return debts
}

// lacksFiles reports whether a member that will not restart has yet to apply one of a hook's files.
func (p *planner) lacksFiles(s *model.Slot, hook string, digests map[string]string) bool {
	if instance := s.OnVolume(); instance.Assigned() && !p.extra(s) && !p.due(instance) {
		for path, digest := range digests {
			if p.goalSpec.Files[path].OnChange == hook && instance.Membership.Applied[path] != digest {
				return true
			}
		}
	}
	return false
}

// lacksRun reports whether a hook has yet to run on a member for its occasion.
func (p *planner) lacksRun(s *model.Slot, name string, hook *model.Hook) bool {
	arose, payment := p.app.Debts.GetOccasions()[int32(hook.After)], p.app.Debts.GetPayments()[name]
	if arose == 0 || p.extra(s) {
		return false
	}
	return payment.GetOccasion() != arose ||
		hook.RunOn == model.RunOn_RUN_ON_EACH && !slices.Contains(payment.Indices, s.Index)
}

// runHooks sends one hook at a time, and only while the app is settled.
func (p *planner) runHooks() {
	if p.app.Paused || p.hookRuns() || !p.settled() {
		return
	}
	debts := p.debts()
	if len(debts) == 0 {
		p.app.Debts = nil
		return
	}
	d := debts[0]
	c := d.slot.Current
	// The revision makes it another question once the files differ, which is then asked without a pause.
	p.ask(c, &model.Attempt{
		Purpose: model.Purpose_PURPOSE_HOOK, Name: d.name, Command: d.hook.Command, Timeout: d.hook.Timeout,
		Env:      map[string]string{"BELAY_HOOK": d.name, "BELAY_REVISION": strconv.Itoa(int(c.Revision))},
		Occasion: p.app.Debts.GetOccasions()[int32(d.hook.After)],
	})
	// Until it succeeds, nobody knows what the member has applied. So going back owes the hook again.
	maps.DeleteFunc(c.Membership.Applied, func(path, _ string) bool {
		return p.goalSpec.Files[path].GetOnChange() == d.name
	})

	if a := c.Membership.Attempt; a.Failures >= hookTries && rollout.Unproven(p.app) {
		p.plan.Failure = &model.Crash{
			Instance: c.Id, Index: d.slot.Index, Revision: c.Revision, Cell: c.Cell, Time: timestamppb.New(p.Now),
			Hook: d.name, Reason: a.Reason, Output: a.Output,
		}
	}
}

// credit clears the debts that a hook's success pays: for the files as they were when it was sent, and
// for the occasion that it was sent for.
func (p *planner) credit(s *model.Slot) {
	instance := s.OnVolume()
	attempt := instance.GetMembership().GetAttempt()
	if attempt.GetPurpose() != model.Purpose_PURPOSE_HOOK || !attempt.Passed {
		return
	}
	instance.Membership.Attempt = nil
	spec := p.spec(instance.Revision)
	for _, other := range p.slots {
		member := other.OnVolume()
		if !member.Assigned() || other != s && spec.Stateful.Hooks[attempt.Name].RunOn != model.RunOn_RUN_ON_ONE {
			continue
		}
		for path, digest := range spec.LiveFiles() {
			if spec.Files[path].OnChange != attempt.Name {
				continue
			}
			if member.Membership.Applied == nil {
				member.Membership.Applied = map[string]string{}
			}
			member.Membership.Applied[path] = digest
		}
	}

	debts := p.app.Debts
	if attempt.Occasion == 0 || debts == nil {
		return
	}
	if debts.Payments == nil {
		debts.Payments = map[string]*model.Payment{}
	}
	if debts.Payments[attempt.Name].GetOccasion() != attempt.Occasion {
		debts.Payments[attempt.Name] = &model.Payment{Occasion: attempt.Occasion}
	}
	if payment := debts.Payments[attempt.Name]; !slices.Contains(payment.Indices, s.Index) {
		payment.Indices = append(payment.Indices, s.Index)
	}
}
