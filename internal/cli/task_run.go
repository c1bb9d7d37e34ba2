package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
)

const taskIDLength = 12

func taskRunCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [--app APP] [flags] -- CMD...",
		Short: "Run a command once, and exit with its code",
		Long: `Run a command on a cell, at most once, pass its output on, and exit with its code.
With --app it has the folder, user, environment, files, memory and tags of that
app's revision. No shell reads the command. Ctrl-C stops only the waiting.

With --job in place of a command it runs one of the app's jobs now, unless that is
running already. The job's schedule stays as it is.`,
		Example: `  belay task run --app web -- ./migrate
  belay task run --app web --job nightly
  belay task run -e DAY=monday --memory 1G -- sh -c './report "$DAY" | gzip > report.gz'
  id=$(belay task run --detach -- ./backup)`,
		Args: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("job") {
				return checkJobUsage(command, args)
			}
			return takesCommand()(command, args)
		},
	}
	var f workloadFlags
	flags := command.Flags()
	app := flags.String("app", "", "give it the surroundings of `APP`")
	job := flags.String("job", "", "run the app's job `NAME` in place of a command")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "put `K=V` in its environment (repeatable)")
	flags.StringVar(&f.dir, "dir", "", "run it in `DIR` on the cell (default the app's, or the working folder)")
	memory := flags.String("memory", "", "reserve `SIZE` for it, such as 256M")
	cobra.CheckErr(errors.Join(command.MarkFlagDirname("dir"),
		command.RegisterFlagCompletionFunc("app", completeFlag(appCandidates)),
		command.RegisterFlagCompletionFunc("job", completeFlag(jobCandidates(app)))))
	defineWaiting(command, func(ctx context.Context, s *session, args []string, detach bool) error {
		id := strings.ToLower(rand.Text()[:taskIDLength])
		if flags.Changed("job") {
			if err := cmp.Or(checkApp(*app), asUsage(model.ValidateJobName(*job))); err != nil {
				return err
			}
			return s.runTask(ctx, &apiv1.RunTaskRequest{Id: id, App: *app, Job: *job}, detach)
		}
		if flags.Changed("memory") {
			f.memory = memory
		}
		switch {
		case flags.Changed("app"):
			if err := checkApp(*app); err != nil {
				return err
			}
			if flags.Changed("dir") && f.dir == "" {
				return Usagef("--dir is empty; leave it out for the app's own folder")
			}
		case !flags.Changed("dir"):
			f.dir = "."
		}
		m, err := f.manifest(id, args)
		if err != nil {
			return err
		}
		spec := m.GetSpec()
		request := &apiv1.RunTaskRequest{
			Id:      id,
			App:     *app,
			Command: spec.GetCommand(),
			Env:     spec.GetEnv(),
			Dir:     spec.GetDir(),
			Memory:  spec.GetMemory(),
		}
		return s.runTask(ctx, request, detach)
	})
	flags.Lookup("detach").Usage = "print the task's ID once it is stored, and return"
	flags.Lookup("timeout").Usage = "stop waiting after this `TIME`, such as 5m, and exit 3; the task goes on"
	return command
}

func checkJobUsage(command *cobra.Command, args []string) error {
	switch flags := command.Flags(); {
	case !flags.Changed("app"):
		return Usagef("--job needs --app, to say whose job it is")
	case len(args) > 0 || flags.Changed("env") || flags.Changed("dir") || flags.Changed("memory"):
		return Usagef("a job runs as its manifest says, so --job goes with no command, --env, --dir or --memory")
	default:
		return nil
	}
}

func (s *session) runTask(ctx context.Context, request *apiv1.RunTaskRequest, detach bool) error {
	id := request.GetId()
	if err := s.submit(ctx, request); err != nil {
		return err
	}
	t := s.trackTask(id)
	defer t.printJSON()
	if detach {
		t.fetchOnce(ctx)
		if !s.json {
			s.out.Print(screen.Linef("%s", id))
		}
		return nil
	}
	s.note("created task " + id)
	err := t.followOutput(ctx, t.forwardOutput(s.progress()))
	if err == nil && !taskCompleted(t.task) {
		err = t.watch(ctx, taskCompleted)
	}
	nextSteps := fmt.Sprintf("Follow it with `belay task logs -f %s`, or stop it with `belay task cancel %[1]s`.", id)
	switch {
	case err == nil:
		return taskError(t.task)
	case ctx.Err() != nil:
		return interrupted(ctx, "task "+id+t.describeWait()+"\nThe task goes on. "+nextSteps)
	default:
		return err
	}
}

// submit stores a task. Its ID makes it safe to ask again when an answer is lost, which a call may do for
// as long as it would wait for one.
func (s *session) submit(ctx context.Context, request *apiv1.RunTaskRequest) error {
	attempt := func(ctx context.Context) error {
		_, err := call(ctx, s, rpc.RunTask, request)
		return err
	}
	lost := attempt(ctx)
	if lost == nil || ctx.Err() == nil && (!client.Transient(lost) || unreachable(lost)) {
		return withAdvice(lost)
	}
	again, cancel := context.WithTimeout(ctx, client.CallTimeout)
	defer cancel()
	uncertain := "Task " + request.GetId() + " may or may not have been stored. `belay task ls` shows whether it was."
	switch err := client.Retry(again, nil, attempt); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return interrupted(ctx, "the server's answer\n"+uncertain)
	case again.Err() != nil:
		return advise(lost, uncertain)
	default:
		return advise(err, uncertain)
	}
}

// taskError is the error of a task that has completed, or nil.
func taskError(task *apiv1.Task) error {
	if !task.GetFailed() {
		return nil
	}
	code := exitFailure
	if own := task.GetExitCode(); own > 0 && own <= 255 { // Any other could read as success.
		code = int(own)
	}
	return &exitError{code: code, cause: fmt.Errorf("task %s failed: %s", task.GetId(), taskReason(task))}
}
