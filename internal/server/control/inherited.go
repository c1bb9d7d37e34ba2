package control

import (
	"cmp"
	"context"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/state"
)

// A task that is pending when the state is loaded may have been started by commits that were lost. Only
// the cells know, so it is not placed until each that is not lost has said which of them it ran.

// ReportRan takes a cell's answer to a term's question: the keys of the inherited tasks that it has run.
func (c *Controller) ReportRan(ctx context.Context, machine *model.Token, run, term string, ran []string) error {
	keys := set{}
	for _, key := range ran {
		keys[key] = true
	}
	return c.Writer.Do(ctx, func(tx *state.Tx) error {
		cell, err := machines.OwnCell(tx.Snapshot, machine, run)
		if err != nil || term != tx.Term() {
			return err
		}
		why := "it was started on " + cell.Name + ", and the store lost the commits that say what became of it"
		for _, was := range tx.Inherited() {
			if task := tx.Task(was.Id); task.GetState() == tasks.Pending && keys[tasks.Key(task)] {
				apps.FailTask(tx, task, why)
			}
		}
		if !c.queue.answered[cell.Name] {
			c.queue.answered[cell.Name] = true
			c.queue.capacityChanged = true
		}
		return nil
	})
}

// mayHaveRun reports whether a pending task may have run on a cell that has yet to answer.
func (c *Controller) mayHaveRun(s *state.Snapshot, task *model.Task) bool {
	_, inherited := slices.BinarySearchFunc(s.Inherited(), task.Id, func(t *model.Task, id string) int {
		return cmp.Compare(t.Id, id)
	})
	if !inherited {
		return false
	}
	for cell := range s.Cells() {
		if !cell.Lost && !c.queue.answered[cell.Name] {
			return true
		}
	}
	return false
}
