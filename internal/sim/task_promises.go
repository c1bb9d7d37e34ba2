package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/state"
)

// noteReleases follows which revisions were made together with another app's release, until that or a newer one
// succeeds.
func (l *ledger) noteReleases(changes []state.Change) {
	var made []*model.Revision
	l.opened = false
	for _, change := range changes {
		if before, after := state.Records[*model.App](change); change.Name == db && before.ReleasePending() &&
			after.EffectiveRevision() == before.Revision {
			l.opened = true
		}
		switch before, after := state.Records[*model.Revision](change); {
		case before == nil && after != nil:
			made = append(made, after)
		case before != nil && after == nil:
			delete(l.awaits, revision{before.App, before.Number})
		}
		if _, task := state.Records[*model.Task](change); task.GetRelease() && tasks.Ended(task) && !task.Failed {
			maps.DeleteFunc(l.awaits, func(_, r revision) bool {
				return r.app == task.App && r.number <= task.Revision
			})
		}
	}
	for _, r := range made {
		if at := slices.IndexFunc(made, func(other *model.Revision) bool {
			return other.Spec.Release != nil && other.Spec.Release.Shell == r.Spec.Env[after]
		}); at >= 0 {
			l.awaits[revision{r.App, r.Number}] = revision{made[at].App, made[at].Number}
		}
	}
}

// checkReleased holds that nothing has a revision before its releases have succeeded.
func (w *world) checkReleased(id string, r revision) {
	if release := w.ledger.specs[r].GetRelease(); release != nil && !w.migrated[release.Shell] {
		w.broken(ReleaseFirst, "%s has revision %d of %s, whose release has not exited 0", id, r.number, r.app)
	}
	if other, waits := w.ledger.awaits[r]; waits {
		w.broken(ReleaseFirst, "%s has revision %d of %s, before the release of %s", id, r.number, r.app, other.app)
	}
}

// checkJob holds that a job's run has a released revision, and that no time gets two.
func (w *world) checkJob(before, after *model.Task) {
	if after.GetJob() == "" || tasks.Ended(after) {
		return
	}
	w.checkReleased(after.Id, revision{after.App, after.Revision})
	if before != nil || strings.HasPrefix(after.Id, byHand) {
		return
	}
	// A schedule counts whole seconds.
	if gap := after.CreatedAt.AsTime().Sub(w.ledger.jobRan[after.App]); gap <= jobInterval-time.Second {
		w.broken(OncePerTime, "the job of %s gets the run %s only %s after its last", after.App, after.Id, gap)
	}
	w.ledger.jobRan[after.App] = after.CreatedAt.AsTime()
}

// checkAlone holds that an app's releases, and the runs of its job, have one process at a time.
func (w *world) checkAlone(spawned *process) {
	if spawned.managed == nil || w.losses.count > 0 {
		return
	}
	for _, c := range w.cells {
		for _, p := range c.processes {
			if p != spawned && p.alive && p.managed != nil && p.owner == spawned.owner && p.job == spawned.job {
				w.broken(NoOverlap, "%s is spawned while %s still runs", spawned.task, p.task)
			}
		}
	}
}
