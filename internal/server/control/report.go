package control

import (
	"context"
	"slices"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/orphans"
	"github.com/belay-run/belay/internal/server/state"
)

// Observation is a report and the slot that it is about.
type Observation struct {
	App    string
	Index  int32
	Report lifecycle.Report
	// Result is that of a task.
	Result []byte
	// Process is set for a process that runs.
	Process *orphans.Process
	Member  members.Report
	// Killed says that the process outlasted its stop timeout, and got SIGKILL.
	Killed bool
}

// ended is true only of a process's last report, which also removes its record. So a kill is recorded once.
func (o Observation) ended() bool {
	return o.Report.Condition == lifecycle.Exited || o.Report.Condition == lifecycle.Interrupted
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
				observeVolumes(tx, cell.Name, volumes)
			}
			w := c.World(tx)
			for _, o := range seen {
				c.observe(tx, w, cell, o)
			}
		})
		return nil
	})
}

// observe passes a report to the task or the slot that has its process. If none has, the process is an orphan.
func (c *Controller) observe(tx *state.Tx, w workload.World, cell *model.Cell, o Observation) {
	if run := tx.Run(cell.Name, o.Report.Instance); run != nil {
		observeRun(tx, run, redact(tx.Snapshot, run.Spec, o))
	} else if instance, _ := tx.Slot(o.App, o.Index).Find(o.Report.Instance); instance.Assigned() {
		o.Report.Cell = cell.Name
		c.observeIsolated(tx, w, o)
	} else {
		orphans.Observe(tx, cell, o.App, o.Index, o.Report, o.Process)
	}
}

// observeInstance takes in a report on an instance that a slot has.
func observeInstance(tx *state.Tx, w workload.World, o Observation) {
	slot := tx.Slot(o.App, o.Index)
	instance, _ := slot.Find(o.Report.Instance)
	if instance == nil {
		return
	}
	if o.Killed && o.ended() && instance.Cell == o.Report.Cell {
		recordInstanceKill(tx, slot, instance.Id)
	}
	app := tx.App(o.App)
	o = redact(tx.Snapshot, tx.Revision(o.App, instance.Revision).Spec, o)
	apps.PutPlan(tx, app, workload.Of(app).Observe(w, slot, o.Report, o.Member))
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

// Inventory is every volume that a cell has, each with only its ID and its slot.
type Inventory struct{ Volumes []*model.Volume }

// observeVolumes notes which volumes exist, and keeps those that the store has no record of.
func observeVolumes(tx *state.Tx, cell string, inventory *Inventory) {
	for _, found := range inventory.Volumes {
		volume := members.FoundVolume(tx.Snapshot, cell, found, tx.Now)
		if tx.Volume(cell, found.Id) == nil {
			tx.Emit(members.VolumeEvent("found", volume))
		}
		tx.Put(volume)
	}
	for _, volume := range members.RemovedVolumes(tx.Snapshot, cell, inventory.Volumes) {
		tx.Delete(volume)
		tx.Emit(members.VolumeEvent("removed", volume))
	}
}

// JoinCell is the registry's JoinCell. If the cell has a new address, it also hands over the cell's instances, which
// routers have under the old one.
func (c *Controller) JoinCell(
	ctx context.Context, machine *model.Token, offer *model.Cell, known machines.Takeover,
) (machines.Takeover, error) {
	if err := machines.ValidateOffer(offer); err != nil {
		return machines.Takeover{}, err
	}
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (machines.Takeover, error) {
		old := tx.Cell(machine.Machine)
		takeover, err := c.Machines.JoinCell(tx, machine, offer, known)
		if old != nil && old.Ip != tx.Cell(old.Name).Ip {
			for _, slot := range slices.Collect(tx.SlotsOn(old.Name)) {
				app := tx.App(slot.App)
				one := lifecycle.App{App: app, Slots: []*model.Slot{slot}}
				apps.PutPlan(tx, app, lifecycle.Restart(c.World(tx).World, one))
			}
		}
		return takeover, err
	})
}
