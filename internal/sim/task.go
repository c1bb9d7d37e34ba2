package sim

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/commands"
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
			spec.Jobs = map[string]*model.Job{
				theJob: {
					Schedule: "@every " + jobInterval.String(),
					Command:  command(),
					Timeout:  durationpb.New(taskTimeout),
				},
			}
		}
		if !calm && w.chance(0.3) {
			spec.Env["PEER"] = model.Reference{
				App: pick(w, manifests[0].Name, manifests[len(manifests)-1].Name, pick(w, w.apps...)),
			}.Text()
		}
		text += fmt.Sprintf("; %s has release %q, job %q, %v",
			each.Name, spec.Release.GetShell(), spec.Jobs[theJob].GetCommand().GetShell(), spec.Env)
	}
	// A release that refers to nothing can do without the other app.
	if len(manifests) == 2 && m.Spec.Env["PEER"] == "" {
		manifests[1].Spec.Env[after] = m.Spec.Release.GetShell()
	}
	return manifests, text
}

func (w *world) runJob(app string) {
	id := w.newID(byHand)
	w.command("run the job of "+app, func(ctx context.Context, c commands.Service) (uint64, error) {
		return 0, c.RunJob(ctx, id, app, theJob)
	})
}
