package control

import (
	"context"
	"slices"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/state"
)

// Observation is a report and the slot that it is about.
type Observation struct {
	App    string
	Index  int32
	Report lifecycle.Report
	// Result is that of a task.
	Result []byte
	// Holding is set for a process that runs.
	Holding *Holding
	Member  members.Report
	// Killed says that the process outlasted its stop timeout, and got SIGKILL.
	Killed bool
}

// endedByKill is true only of a process's last report, which also removes its record. So a kill is recorded once.
func (o Observation) endedByKill() bool {
	return o.Killed && (o.Report.Condition == lifecycle.Exited || o.Report.Condition == lifecycle.Interrupted)
}

// ReportCell takes in a cell's heartbeat, and what it has seen since its last acknowledged one. Its
// volumes are nil if they are as it last said.
func (c *Controller) ReportCell(
	ctx context.Context,
	machine *model.Token,
	run string,
	number uint64,
	seen []Observation,
	volumes *Inventory,
) error {
	return c.Writer.Do(ctx, func(tx *state.Tx) error {
		cell, err := machines.OwnCell(tx.Snapshot, machine, run)
		if err != nil {
			return err
		}
		c.Machines.Heartbeat(tx, cell, number, func() {
			if volumes != nil {
				takeInventory(tx, cell.Name, volumes)
			}
			w := c.world(tx)
			for _, o := range seen {
				slot := tx.Slot(o.App, o.Index)
				if run := tx.Run(cell.Name, o.Report.Instance); run != nil {
					if o.endedByKill() {
						recordTaskKill(tx, run)
					}
					o = redact(tx.Snapshot, run.Spec, o)
					observeRun(tx, run, o)
				} else if instance, _ := slot.Find(o.Report.Instance); instance.Assigned() {
					o.Report.Cell = cell.Name
					c.observeGuarded(tx, w, o)
				} else {
					observeStray(tx, cell, o)
				}
			}
		})
		return nil
	})
}

// observeInstance takes in a report on an instance that a slot has.
func observeInstance(tx *state.Tx, w workload.World, o Observation) {
	slot := tx.Slot(o.App, o.Index)
	instance, _ := slot.Find(o.Report.Instance)
	if instance == nil {
		return
	}
	if o.endedByKill() && instance.Cell == o.Report.Cell {
		recordInstanceKill(tx, slot, instance.Id)
	}
	app := tx.App(o.App)
	o = redact(tx.Snapshot, tx.Revision(o.App, instance.Revision).Spec, o)
	store(tx, app, workload.Of(app).Observe(w, slot, o.Report, o.Member))
}

// redact takes a spec's secrets out of what its process, a probe or a hook printed, before that is stored.
func redact(s *state.Snapshot, spec *model.Spec, o Observation) Observation {
	if o.Report.Reason == "" && len(o.Report.Output) == 0 && o.Member.Attempt == "" && o.Member.About == "" {
		return o
	}
	var secrets []*model.Secret
	for _, name := range spec.Secrets() {
		secrets = append(secrets, s.Secret(name))
	}
	if len(secrets) == 0 {
		return o
	}
	redactor := model.Redactor(secrets)
	o.Report.Output, o.Member.Output = slices.Clone(o.Report.Output), slices.Clone(o.Member.Output)
	for _, lines := range [][]string{o.Report.Output, o.Member.Output} {
		for i, line := range lines {
			lines[i] = redactor(line)
		}
	}
	for _, text := range []*string{&o.Report.Reason, &o.Member.Stdout, &o.Member.About} {
		*text = redactor(*text)
	}
	return o
}
