package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

func taskCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "task",
		Short: "Run a command once, on a cell",
		Long: `Run a command once, on a cell, and look at such tasks. An app's releases and the runs
of its jobs are tasks too.`,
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
		Long: "List the tasks of one app, or all tasks, oldest first. A result stays for 24 hours,\n" +
			"and of each job the last 10 do.",
		Example:           "  belay task ls\n  belay task ls web -o json",
		Args:              takes("[APP]"),
		ValidArgsFunction: completeFirst(appCandidates),
	}, func(ctx context.Context, s *session, args []string) error {
		request, none := &apiv1.ListTasksRequest{}, "There are no tasks. Start one with `belay task run`."
		if len(args) > 0 {
			if err := checkApp(args[0]); err != nil {
				return err
			}
			request.App, none = args[0], args[0]+" has no tasks."
		}
		response, err := read(ctx, s, rpc.ListTasks, request)
		if err != nil {
			return err
		}
		table := func(all []*apiv1.Task) []screen.Line { return taskTable(all, time.Now()) }
		showList(s, response.GetTasks(), toTaskJSON, table, none)
		return nil
	})
}

func taskTable(all []*apiv1.Task, now time.Time) []screen.Line {
	const commandWidth = 40
	const purposeColumn = 4
	header := []string{"TASK", "STATE", "EXIT", "APP", "CELL", "AGE", "COMMAND"}
	purposes := slices.ContainsFunc(all, func(t *apiv1.Task) bool { return taskPurpose(t) != "" })
	if purposes {
		header = slices.Insert(header, purposeColumn, "FOR")
	}
	reason := func(t *apiv1.Task) string { return t.GetWaiting() + taskReason(t) } // It never has both.
	reasons := slices.ContainsFunc(all, func(t *apiv1.Task) bool { return reason(t) != "" })
	if reasons {
		header = append(header, "REASON")
	}
	return screen.Table(header, mapSlice(all, func(t *apiv1.Task) []screen.Span {
		var exit screen.Span
		if t.ExitCode != nil {
			exit = numberCell(t.GetExitCode())
		}
		command := screen.Linef("%s", strings.Join(commandOf(t), " ")).Cut(commandWidth)
		row := []screen.Span{
			screen.Plain.Text(t.GetId()), stateSpan(taskOutcome(t)), exit, screen.Plain.Text(t.GetApp()),
			screen.Plain.Text(t.GetCell()), ageCell(t.GetCreatedAt(), now), screen.Plain.Text(command.String()),
		}
		if purposes {
			row = slices.Insert(row, purposeColumn, screen.Plain.Text(taskPurpose(t)))
		}
		if reasons {
			row = append(row, screen.Plain.Text(reason(t)))
		}
		return row
	}))
}

func commandOf(task *apiv1.Task) []string {
	if shell := task.GetCommand().GetShell(); shell != "" {
		return []string{"sh", "-c", shell}
	}
	return task.GetCommand().GetArgs()
}

func taskCompleted(task *apiv1.Task) bool {
	return task.GetState() == apiv1.TaskState_TASK_STATE_COMPLETED ||
		task.GetState() == apiv1.TaskState_TASK_STATE_RESOLVING
}

// taskOutcome is a task's state, or once it has completed, how.
func taskOutcome(task *apiv1.Task) string {
	switch {
	case !taskCompleted(task):
		return enumWord(task.GetState())
	case task.GetFailed():
		return "failed"
	default:
		return "succeeded"
	}
}

func taskLogsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "logs ID",
		Short: "Show a task's output",
		Long: `Show what a task has written: its stdout on stdout, and its stderr on stderr. With
-f it waits while the task is pending, and ends after the task's last line.`,
		Example:           "  belay task logs -f k3xq7d2mwf5a",
		Args:              takes("ID"),
		ValidArgsFunction: completeFirst(taskCandidates(func(*apiv1.Task) bool { return true })),
	}
	follow := command.Flags().BoolP("follow", "f", false, "go on with new lines until the task has ended")
	return defineWithJSON(command, func(ctx context.Context, s *session, args []string) error {
		if err := checkTask(args[0]); err != nil {
			return err
		}
		t := s.trackTask(args[0])
		show := t.forwardOutput(s.out)
		if s.json {
			show = func(lines []*apiv1.LogLine) {
				screen.JSONLines(s.out, mapSlice(lines, func(line *apiv1.LogLine) taskLogJSON {
					return toTaskLogJSON(args[0], line)
				}))
			}
		}
		if *follow {
			return t.followOutput(ctx, show)
		}
		return s.logs(ctx, &apiv1.LogQuery{Task: args[0]}, noReconnect, show)
	})
}

func taskCancelCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "cancel ID",
		Short:             "Stop a task",
		Long:              "Fail a task that is pending or running, and wait until its process has gone.",
		Example:           "  belay task cancel k3xq7d2mwf5a",
		Args:              takes("ID"),
		ValidArgsFunction: completeFirst(taskCandidates(func(t *apiv1.Task) bool { return !taskCompleted(t) })),
	}
	return defineWaiting(command, func(ctx context.Context, s *session, args []string, detach bool) error {
		id := args[0]
		if err := checkTask(id); err != nil {
			return err
		}
		if _, err := write(ctx, s, rpc.CancelTask, &apiv1.CancelTaskRequest{Id: id}); err != nil {
			return err
		}
		t := s.trackTask(id)
		defer t.printJSON()
		if detach {
			t.fetchOnce(ctx)
			s.progress().Print(screen.Linef("task %s is being stopped", id))
			return nil
		}
		switch err := t.awaitEnd(ctx); {
		case err == nil && t.task.GetKilled():
			s.progress().Print(screen.Linef("task %s has ended: it %s", id, killedNotice))
			return nil
		case err == nil:
			s.progress().Print(screen.Linef("task %s has ended", id))
			return nil
		case ctx.Err() != nil:
			return interrupted(ctx,
				"the process of task "+id+" to exit\nThe task is cancelled, and its cell goes on stopping it.")
		default:
			return err
		}
	})
}
