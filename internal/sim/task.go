package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
	"github.com/belay-run/belay/internal/tasks"
)

const (
	theJob      = "report"
	jobInterval = 10 * time.Second
	taskTimeout = 12 * time.Second
	// byHand begins the ID of a job's run that a user asked for.
	byHand = "by-hand-"
	// after names, in an app's env, the command of another's release that it must wait for.
	after = "AFTER"
)

// managed is what the process of a release or a job has beyond any other.
type managed struct{ owner, job, command string }

func asManaged(task *model.Task) *managed {
	if !task.Managed() {
		return nil
	}
	return &managed{task.App, task.Job, task.Spec.Command.Shell}
}

func (p *process) exitCode() int32 {
	if p.managed != nil && (p.signalled || p.pid == 0 || strings.HasPrefix(p.command, fails)) {
		return 1
	}
	return 0
}

// withTasks gives an apply releases and jobs, and while the storm lasts, failing ones, references and a second app.
func (w *world) withTasks(m *model.Manifest, text string) ([]*model.Manifest, string) {
	calm := w.now() > storm
	manifests := []*model.Manifest{m}
	if other := pick(w, w.apps...); other != m.Name && !calm && w.chance(0.6) {
		second, more := w.write(other, serves)
		manifests, text = append(manifests, second), text+" and "+more
	}
	command := func() *model.Command {
		does := pick(w, migrates, migrates, migrates, migrates, fails, waits)
		if calm {
			does = migrates
		}
		return &model.Command{Shell: w.newID(does + " ")}
	}
	for _, each := range manifests {
		spec := each.Spec
		spec.Env = map[string]string{}
		if w.chance(0.6) {
			spec.Release, spec.ReleaseTimeout = command(), durationpb.New(taskTimeout)
		}
		if w.chance(0.3) {
			spec.Jobs = map[string]*model.Job{theJob: {Schedule: "@every " + jobInterval.String(), Command: command(), Timeout: durationpb.New(taskTimeout)}}
		}
		if !calm && w.chance(0.3) {
			spec.Env["PEER"] = model.Reference{App: pick(w, manifests[0].Name, manifests[len(manifests)-1].Name, pick(w, w.apps...))}.Text()
		}
		text += fmt.Sprintf("; %s has release %q, job %q, %v", each.Name, spec.Release.GetShell(), spec.Jobs[theJob].GetCommand().GetShell(), spec.Env)
	}
	// A release that refers to nothing can do without the other app.
	if len(manifests) == 2 && m.Spec.Env["PEER"] == "" {
		manifests[1].Spec.Env[after] = m.Spec.Release.GetShell()
	}
	return manifests, text
}

func (w *world) runJob(app string) {
	id := w.newID(byHand)
	w.command("run the job of "+app, func(ctx context.Context, c *control.Controller) (uint64, error) {
		return 0, c.RunJob(ctx, id, app, theJob)
	})
}

// noteReleases follows which revisions were made together with another app's release, until that or a newer one succeeds.
func (l *ledger) noteReleases(changes []state.Change) {
	var made []*model.Revision
	l.opened = false
	for _, change := range changes {
		if before, after := state.Records[*model.App](change); change.Name == db && before.Gated() && after.Admitted() == before.Revision {
			l.opened = true
		}
		switch before, after := state.Records[*model.Revision](change); {
		case before == nil && after != nil:
			made = append(made, after)
		case before != nil && after == nil:
			delete(l.awaits, revision{before.App, before.Number})
		}
		if _, task := state.Records[*model.Task](change); task.GetRelease() && tasks.Ended(task) && !task.Failed {
			maps.DeleteFunc(l.awaits, func(_, r revision) bool { return r.app == task.App && r.number <= task.Revision })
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

// tasksAmiss says what tasks, releases and jobs still lack. Only the jobs of the apps' revisions go on for ever.
func tasksAmiss(s *state.Snapshot) string {
	for app := range s.Apps() {
		table := s.Timetable(app.Name)
		switch jobs := s.Revision(app.Name, app.Revision).Spec.Jobs; {
		case app.Gate != nil:
			return fmt.Sprintf("%s waits for %v", app.Name, app.Gate)
		case len(jobs) == 0 && table == nil:
		case table.GetRevision() != app.Revision || time.Since(table.Jobs[theJob].Next.AsTime()) > taskTimeout:
			return fmt.Sprintf("the job of %s is behind: %v", app.Name, table)
		}
	}
	for task := range s.Tasks() {
		recurs := task.Job != "" && task.Revision == s.App(task.App).GetRevision()
		if !recurs && (!tasks.Ended(task) || s.Run(task.Cell, task.Run) != nil) {
			return task.Id + " has not ended"
		}
	}
	return ""
}
