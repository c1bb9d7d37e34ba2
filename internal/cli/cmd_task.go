package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

// taskArg is the ID of a task. Completion offers those that match.
func taskArg(matches func(*apiv1.Task) bool) argument {
	check := func(id string) error { return checkExisting("task ID", id) }
	return argument{name: "ID", check: check, complete: taskCandidates(matches)}
}

func taskCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "task",
		Short: "Run a command once, on a cell",
		Long: `Run a command once, on a cell, and look at such tasks. An app's releases and the runs
of its jobs are tasks too.

A task runs at most once. It is not repeated if it fails or its cell is lost. One that
finds no room in 30 minutes fails.`,
		Example: "  belay task run --app web -- ./migrate\n  belay task ls",
		RunE:    needsCommand("`belay task run` or `belay task ls`"),
	}
	command.AddCommand(taskRunCommand(), taskListCommand(), taskLogsCommand(), taskCancelCommand())
	return command
}

func taskListCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:   "ls [APP]",
		Short: "List tasks",
		Long: `List the tasks of one app, or all tasks, oldest first, with why each waits or failed.
The table shows one that has completed as "succeeded" or "failed". A result stays for
24 hours, and of each job the last 10 do.`,
		Example: "  belay task ls\n  belay task ls web -o json",
	}, runTaskList, optionalAppArg)
}

func runTaskList(ctx context.Context, s *session, args []string) error {
	app := optionalArg(args)
	response, err := read(ctx, s, rpc.ListTasks, &apiv1.ListTasksRequest{App: app})
	if err != nil {
		return err
	}
	ifEmpty := emptyNotice(app, "tasks", "Start one with `belay task run`.")
	showList(s, response.GetTasks(), toJSON[taskJSON], taskTable, ifEmpty)
	return nil
}

func taskTable(all []*apiv1.Task, now time.Time) []screen.Line {
	const commandWidth = 40
	reason := func(t *apiv1.Task) string { return t.GetWaiting() + taskReason(t) } // It never has both.
	header := []string{
		"TASK", "STATE", "EXIT", "APP",
		titleIfAny("FOR", all, func(t *apiv1.Task) bool { return taskPurpose(t) != "" }),
		"CELL", "AGE", "COMMAND",
		titleIfAny("REASON", all, func(t *apiv1.Task) bool { return reason(t) != "" }),
	}
	return screen.Table(header, all, func(t *apiv1.Task) []screen.Span {
		var exit screen.Span
		if t.ExitCode != nil {
			exit = numberCell(t.GetExitCode())
		}
		command := plainLine(strings.Join(commandOf(t), " ")).Cut(commandWidth)
		return []screen.Span{
			plain(t.GetId()),
			stateSpan(taskOutcome(t)),
			exit,
			plain(t.GetApp()),
			plain(taskPurpose(t)),
			plain(t.GetCell()),
			ageCell(t.GetCreatedAt(), now),
			plain(command.String()),
			plain(reason(t)),
		}
	})
}

type taskLogsFlags struct{ follow bool }

func taskLogsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "logs ID",
		Short: "Show a task's output",
		Long: `Show what a task has written: its stdout on stdout, and its stderr on stderr. With
-f it waits while the task is pending, and ends after the task's last line. It exits 0
however the task ended.`,
		Example: "  belay task logs -f k3xq7d2mwf5a",
	}
	var f taskLogsFlags
	command.Flags().BoolVarP(&f.follow, "follow", "f", false, "keep streaming new lines until the task has ended")
	return defineWithJSON(command, f.run, taskArg(func(*apiv1.Task) bool { return true }))
}

func (f *taskLogsFlags) run(ctx context.Context, s *session, args []string) error {
	id := args[0]
	t := s.trackTask(id)
	show := t.forwardOutput
	if s.json {
		asJSON := func(line *apiv1.LogLine) taskLogJSON { return toTaskLogJSON(id, line) }
		show = func(lines []*apiv1.LogLine) { screen.JSONLines(s.out, mapSlice(lines, asJSON)) }
	}
	if f.follow {
		return t.followOutput(ctx, show)
	}
	return s.streamLogs(ctx, &apiv1.LogQuery{Task: id}, noReconnect, show)
}

func taskCancelCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:   "cancel ID",
		Short: "Stop a task",
		Long: `Fail a task that is pending or running, and wait until its process has gone or its cell
is lost. With --detach it returns once the task is marked as failed. After --timeout,
the cell goes on stopping the task.`,
		Example: "  belay task cancel k3xq7d2mwf5a",
	}, runTaskCancel, taskArg(func(t *apiv1.Task) bool { return !taskCompleted(t) }))
}

func runTaskCancel(ctx context.Context, s *session, args []string) error {
	id := args[0]
	if _, err := write(ctx, s, rpc.CancelTask, &apiv1.CancelTaskRequest{Id: id}); err != nil {
		return err
	}
	t := s.trackTask(id)
	defer t.printJSON()
	if s.detach {
		t.fetchOnce(ctx)
		s.progress().Printf("task %s is being stopped", id)
		return nil
	}
	err := t.awaitEnd(ctx)
	switch {
	case err == nil && t.task.GetKilled():
		s.progress().Printf("task %s has ended: it %s", id, killedNotice)
	case err == nil:
		s.progress().Printf("task %s has ended", id)
	case ctx.Err() != nil:
		const next = "The task is cancelled, and its cell goes on stopping it."
		return interrupted(ctx, "the process of task "+id+" to exit\n"+next)
	}
	return err
}
