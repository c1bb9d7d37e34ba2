package control

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/state"
)

// This file takes a stored task through placement, its process and its end.

// followTask does what any change of a task implies, whoever made it.
func followTask(tx *state.Tx, change state.Change) {
	before, after := state.Records[*model.Task](change)
	task := cmp.Or(after, before)
	if run := tx.Run(task.Cell, task.Run); run != nil && after.GetState() != tasks.Running {
		run = proto.CloneOf(run)
		run.Released = true
		tx.Put(run)
	}

	if table := tx.Timetable(task.App); after != nil && table != nil {
		tx.Put(tasks.Record(table, after))
	}

	if event := tasks.Event(before, after); event != nil {
		event.Actor = change.Actor
		tx.Emit(event)
	}
}

func (c *Controller) reconcileTask(tx *state.Tx, id string) {
	task := tx.Task(id)
	if task == nil || heldResult(tx.Snapshot, task) {
		delete(c.agenda.taskWakes, id)
		return
	}
	if cell := tx.Cell(task.Cell); task.State == tasks.Running && task.Run != "" && (cell == nil || cell.Lost) {
		//mutant:retry-lost-task
		task, _ = tasks.Abandon(task, tx.Now) // It is running, so this is not refused.
	}
	aged := tasks.Expire(tasks.TimeOut(task, c.Machines.UpSince(), tx.Now), tx.Now)
	if aged == nil && task.Managed() && tx.Run(task.Cell, task.Run) != nil {
		delete(c.agenda.taskWakes, id) // Its record keeps the next one from starting beside its process.
		return
	}
	if aged == nil {
		tx.Delete(task)
		return
	}
	tx.Put(aged)
	// A try that is due now is made by the auction, which then writes the task and so sets the next.
	wake := model.Earlier(tasks.Wake(aged), tasks.Deadline(aged, c.Machines.UpSince()))
	if wake.IsZero() || wake.After(tx.Now) {
		c.agenda.wakeTask(id, wake)
	} else {
		c.agenda.wakeTask(id, tx.Now.Add(time.Minute))
	}
}

// addTask puts a pending task up for auction. Its claim is in the commit that first tells a cell of it.
func (a *auction) addTask(task *model.Task) {
	if task.GetState() != tasks.Pending || task.Held != "" {
		return
	}
	tx := a.tx
	if task.Guest() && tx.Count(state.KindCell) == 0 {
		a.agenda.unplacedTasks[task.Id] = true // A foreign cell may take it, so this is no rejection.
		return
	}
	if a.inDoubt(tx.Snapshot, task) || task.Guest() && tx.Hold() != nil {
		a.agenda.unplacedTasks[task.Id] = true
		return
	}
	a.lots = append(a.lots, lot{
		request: placement.ForTask(task),
		placed: func(cell *model.Cell) {
			run := &model.Run{
				Id:       a.options.NewID(),
				Cell:     cell.Name,
				Task:     task.Id,
				Spec:     task.Spec,
				App:      task.App,
				Revision: task.Revision,
			}
			started, _ := tasks.Start(task, cell.Name, run.Id, tx.Now) // It is pending, so this is not refused.
			tx.Put(started)
			tx.Put(run)
		},
		unplaced: func(reason string) {
			a.agenda.unplacedTasks[task.Id] = true
			tx.Put(tasks.Unplaced(task, reason, tx.Now))
		},
	})
}

// observeRun takes in a cell's report on a task's process.
func observeRun(tx *state.Tx, run *model.Run, o Observation) {
	report := o.Report
	if report.Condition != lifecycle.Exited && report.Condition != lifecycle.Interrupted {
		run = proto.CloneOf(run)
		run.Pid = report.PID
		tx.Put(run)
		return
	}
	tx.Delete(run)
	outcome := tasks.Outcome{Failed: true, Reason: report.Reason}
	if report.Condition == lifecycle.Exited {
		outcome.ExitCode = report.ExitCode
		if report.ExitCode != nil && *report.ExitCode == 0 {
			outcome = tasks.Outcome{Result: string(o.Result), ExitCode: report.ExitCode}
		}
	}
	// It is refused if the task was cancelled or given up on meanwhile, and that outcome stands.
	task := tx.Task(run.Task)
	if task == nil {
		return
	}
	if completed, err := tasks.Complete(task, run.Cell, run.Id, outcome, tx.Now); err == nil {
		task = completed
	}
	if task.Managed() && task.Failed {
		task = proto.CloneOf(task)
		task.Output = report.Output
	}
	tx.Put(task)
}
