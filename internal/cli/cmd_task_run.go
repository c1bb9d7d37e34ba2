package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
)

const taskIDLength = 12

type taskRunFlags struct {
	workloadFlags
	app, job string
}

func taskRunCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [--app APP] [flags] -- CMD...",
		Short: "Run a command once, and exit with its code",
		Long: `Run a command on a cell, at most once, pass its output on, and exit with its code. If it
failed without a code, as when it was cancelled, the code is 1. No shell reads the
command, and it has no stdin. Neither Ctrl-C nor --timeout stops the task.

With --app it has the folder or image, user, environment, files, memory and tags of that
app's revision. The other flags come on top, but --memory cannot exceed the app's
memory_limit. Without --app, an empty --dir gives the task a scratch folder.

With --job in place of a command it runs one of the app's jobs now, unless that is
running already. The job's schedule stays as it is.

The task's stdout goes to stdout and its stderr to stderr, line by line and as text. With
"-o json" both go to stderr. So do the task's ID, what it waits for and why it failed:

    $ belay task run --app web -- ./migrate
    belay: created task k3xq7d2mwf5a
    3 migrations applied

The output comes from the cell's log, so have the task write bulk or binary data to a
file. A line of over 16 KiB is split. If a flood outruns the log, a note on stderr says
where lines are missing. A server's restart loses no line and repeats none.`,
		Example: `  belay task run --app web -- ./migrate
  belay task run --app web --job nightly
  belay task run -e DAY=monday --memory 1G -- sh -c './report "$DAY" | gzip > report.gz'
  id=$(belay task run --detach -- ./backup)`,
		Args: checkTaskRunArgs,
	}
	var f taskRunFlags
	flags := command.Flags()
	flags.StringVar(&f.app, "app", "", "give it the surroundings of `APP`")
	flags.StringVar(&f.job, "job", "", "run the app's job `NAME` in place of a command")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "put `K=V` in its environment (repeatable)")
	flags.StringVar(&f.dir, "dir", "", "run it in `DIR` on the cell (default the app's, or the working folder)")
	flags.StringVar(&f.memory, "memory", "", "reserve `SIZE` for it, such as 256M")
	cobra.CheckErr(errors.Join(
		command.MarkFlagDirname("dir"),
		command.RegisterFlagCompletionFunc("app", completeAny(appCandidates)),
		command.RegisterFlagCompletionFunc("job", completeAny(jobCandidates(&f.app))),
	))
	defineWaiting(command, f.run)
	flags.Lookup("detach").Usage = "print the task's ID, alone on stdout, once it is stored, and return"
	flags.Lookup("timeout").Usage = "stop waiting after this `TIME`, such as 5m, and exit 3; the task goes on"
	return command
}

func checkTaskRunArgs(command *cobra.Command, args []string) error {
	switch flags := command.Flags(); {
	case !flags.Changed("job"):
		return takesCommand()(command, args)
	case !flags.Changed("app"):
		return Usagef("--job needs --app, to say whose job it is")
	case len(args) > 0 || flags.Changed("env") || flags.Changed("dir") || flags.Changed("memory"):
		return Usagef("a job runs as its manifest says, so --job goes with no command, --env, --dir or --memory")
	default:
		return nil
	}
}

func (f *taskRunFlags) run(ctx context.Context, s *session, args []string) error {
	request := &apiv1.RunTaskRequest{Id: strings.ToLower(rand.Text()[:taskIDLength]), App: f.app, Job: f.job}
	if s.hasFlag("app") {
		if err := checkApp(f.app); err != nil {
			return err
		}
		if s.hasFlag("dir") && f.dir == "" {
			return Usagef("--dir is empty; leave it out for the app's own folder")
		}
	} else if !s.hasFlag("dir") {
		f.dir = "."
	}
	if s.hasFlag("job") {
		if err := model.ValidateJobName(f.job); err != nil {
			return asUsage(err)
		}
		return s.runTask(ctx, request)
	}
	m, err := f.manifest(s, request.Id, args)
	if err != nil {
		return err
	}
	request.Command = m.Spec.Command
	request.Env = m.Spec.Env
	request.Dir = m.Spec.Dir
	request.Memory = m.Spec.Memory
	return s.runTask(ctx, request)
}

func (s *session) runTask(ctx context.Context, request *apiv1.RunTaskRequest) error {
	id := request.GetId()
	if err := s.submit(ctx, request); err != nil {
		return err
	}
	t := s.trackTask(id)
	defer t.printJSON()
	if s.detach {
		t.fetchOnce(ctx)
		if !s.json {
			s.out.Printf("%s", id)
		}
		return nil
	}
	s.notef("created task %s", id)
	err := t.followOutput(ctx, t.forwardOutput)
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

// submit stores a task. The task's ID makes the call safe to repeat, so after a lost answer it retries for as long as
// one call may take.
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
