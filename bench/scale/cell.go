package scale

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/platform/wait"
)

// cell says to the server what a real one would, over a connection of its own, and runs nothing. An instance is
// reported as spawned, then as ready once that is stored, and as exited once it is released.
type cell struct {
	machine
	fleet  *fleet
	number int
	run    string
	wake   chan struct{}
	// resyncs counts the complete sets of assignments that it has answered.
	resyncs counter

	mu sync.Mutex
	// latest has the last report of each instance, and unstored those that the server has yet to acknowledge.
	latest, unstored map[string]*apiv1.InstanceReport
	// inventory says that the list of volumes is due, as it is after each complete set of assignments.
	inventory bool
	pid       int32
}

func (f *fleet) newCell(ctx context.Context, number int) (*cell, error) {
	m, err := f.enrol(ctx, fmt.Sprintf("cell-%04d", number))
	if err != nil {
		return nil, err
	}
	c := &cell{
		machine: m, fleet: f, number: number, run: rand.Text(), wake: make(chan struct{}, 1),
		latest: map[string]*apiv1.InstanceReport{}, unstored: map[string]*apiv1.InstanceReport{},
	}
	_, err = m.Cells.JoinCell(ctx, &apiv1.JoinCellRequest{
		Run: c.run, Ip: fmt.Sprintf("127.1.%d.%d", number/250, 1+number%250), Memory: 256 << 30, Disk: 1 << 40,
		Zone: fmt.Sprint("z", number%3), FirstPort: 20000, LastPort: 29999, Version: "bench",
	})
	return c, err
}

func (c *cell) follow(ctx context.Context) error {
	return keep(ctx, func(ctx context.Context) error {
		return client.Follow(ctx, c.Cells.WatchCell, &apiv1.WatchCellRequest{Run: c.run}, c.take)
	})
}

func (c *cell) take(m *apiv1.WatchCellResponse) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range m.Assignments {
		switch known := c.latest[a.Id]; {
		case a.Released:
			c.set(&apiv1.InstanceReport{
				Id:        a.Id,
				App:       a.App,
				Index:     a.Index,
				Condition: apiv1.Condition_CONDITION_EXITED,
				Pid:       known.GetPid(),
			})
		case known == nil:
			c.pid++
			c.fleet.assigned.raise()
			c.set(&apiv1.InstanceReport{
				Id: a.Id, App: a.App, Index: a.Index, Condition: apiv1.Condition_CONDITION_NOT_READY, Pid: c.pid,
				Holding: &apiv1.Holding{Assigned: m.Position, Ports: a.Ports, Memory: m.Specs[a.Spec].Memory},
			})
		}
	}
	for _, id := range m.Removed {
		delete(c.latest, id)
		delete(c.unstored, id)
		c.fleet.removed.raise()
	}
	if m.Complete {
		c.inventory = true
		for _, report := range c.latest {
			c.set(withCondition(report, report.Condition))
		}
		wait.Poke(c.wake)
	}
	return nil
}

func withCondition(r *apiv1.InstanceReport, condition apiv1.Condition) *apiv1.InstanceReport {
	return &apiv1.InstanceReport{
		Id:        r.Id,
		App:       r.App,
		Index:     r.Index,
		Condition: condition,
		Pid:       r.Pid,
		Holding:   r.Holding,
	}
}

func (c *cell) set(report *apiv1.InstanceReport) {
	c.latest[report.Id], c.unstored[report.Id] = report, report
	wait.Poke(c.wake)
}

func (c *cell) report(ctx context.Context) error {
	for number := uint64(0); ; {
		var due <-chan time.Time
		err := call(ctx, func(ctx context.Context) error {
			due = time.After(apiv1.UntilHeartbeat(apiv1.CellHeartbeat, time.Now()))
			number++
			request := c.pending(number)
			_, err := c.Cells.ReportCell(ctx, request)
			if err == nil {
				c.acknowledge(request)
			}
			return err
		})
		if err != nil {
			return err
		}
		select {
		case <-c.wake:
		case <-due:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *cell) pending(number uint64) *apiv1.ReportCellRequest {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.wake:
	default:
	}
	request := &apiv1.ReportCellRequest{Run: c.run, Number: number, Abilities: abilities}
	if c.inventory {
		request.Volumes = new(apiv1.VolumeList)
	}
	for _, report := range c.unstored {
		request.Instances = append(request.Instances, report)
	}
	return request
}

func (c *cell) acknowledge(sent *apiv1.ReportCellRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if sent.Volumes != nil {
		c.inventory = false
		c.resyncs.raise()
	}
	for _, report := range sent.Instances {
		if c.latest[report.Id] != report {
			continue
		}
		delete(c.unstored, report.Id)
		switch report.Condition {
		case apiv1.Condition_CONDITION_NOT_READY:
			c.set(withCondition(report, apiv1.Condition_CONDITION_READY))
		case apiv1.Condition_CONDITION_READY:
			c.fleet.ready.raise()
		default:
		}
	}
}

func (c *cell) instances() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.latest)
}
