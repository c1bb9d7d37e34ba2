package control

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/hold"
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
	if task == nil || hold.KeepsResult(tx.Snapshot, task) {
		delete(c.queue.taskWakes, id)
		return
	}
	task = tasks.AbandonIfLost(task, tx.Cell(task.Cell), tx.Now)
	next := tasks.Expire(tasks.TimeOut(task, c.Machines.UpSince(), tx.Now), tx.Now)
	if next == nil && task.Managed() && tx.Run(task.Cell, task.Run) != nil {
		delete(c.queue.taskWakes, id) // Its record keeps the next one from starting beside its process.
		return
	}
	if next == nil {
		tx.Delete(task)
		return
	}
	tx.Put(next)
	// A try that is due now is made by the auction, which then writes the task and so sets the next.
	wake := model.Earlier(tasks.Wake(next), tasks.Deadline(next, c.Machines.UpSince()))
	if !wake.IsZero() && !wake.After(tx.Now) {
		wake = tx.Now.Add(time.Minute)
	}
	c.queue.wakeTask(id, wake)
}

// addTask puts a pending task up for auction. Its claim is in the commit that first tells a cell of it.
func (a *auction) addTask(task *model.Task) {
	if task.GetState() != tasks.Pending || task.Held != "" {
		return
	}
	tx := a.tx
	// An external cell may take a guest's task, so it is no rejection that there is no cell of ours.
	noCells := task.Guest() && tx.Count(state.KindCell) == 0
	if noCells || a.mayHaveRun(tx.Snapshot, task) || hold.Defers(tx.Snapshot, task) {
		a.queue.unplacedTasks[task.Id] = true
		return
	}
	a.items = append(a.items, pendingPlacement{
		request: placement.ForTask(task),
		placed: func(cell *model.Cell) {
			run := &model.Run{
				Id:       a.NewID(),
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
			a.queue.unplacedTasks[task.Id] = true
			tx.Put(tasks.Unplaced(task, reason, tx.Now))
		},
	})
}

// observeRun takes in a cell's report on a task's process.
func observeRun(tx *state.Tx, run *model.Run, o Observation) {
	report := o.Report
	if !o.ended() {
		run = proto.CloneOf(run)
		run.Pid = report.PID
		tx.Put(run)
		return
	}
	if o.Killed {
		recordTaskKill(tx, run)
	}
	tx.Delete(run)
	if task := tx.Task(run.Task); task != nil {
		exit := tasks.Exit{
			Interrupted: report.Condition == lifecycle.Interrupted,
			Code:        report.ExitCode,
			Reason:      report.Reason,
			Result:      o.Result,
			Output:      report.Output,
		}
		tx.Put(tasks.Exited(task, run, exit, tx.Now))
	}
}
