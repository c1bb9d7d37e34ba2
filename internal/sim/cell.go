package sim

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// cellRoom is how many instances a cell has memory and ports for. It is small, so that ports are soon reused.
const cellRoom = 8

// cell models a machine with an agent. Its processes and its markers outlast the agent.
type cell struct {
	host
	w         *world
	ip, zone  string
	processes []*process
	markers   map[string]bool
	reporting bool
	// epoch is that of the last assignments. A new one means a new stream.
	epoch uint64
}

// process is an instance or a task's run, from its assignment until its record has gone.
type process struct {
	id, app, task, address string
	index                  int32
	alive, signalled       bool
	condition              lifecycle.Condition
	pid                    int32
	// version rises with each change of the condition. A report is owed until it has been acknowledged.
	version, acknowledged int
}

func (c *cell) start() {
	if c.process != "" || c.gone {
		return
	}
	c.w.launch(&c.host)
	c.oweAll()
	c.report()
}

func (c *cell) oweAll() {
	for _, p := range c.processes {
		p.version++
	}
}

func (c *cell) kill() { c.process, c.joined = "", false }

func (c *cell) powerOff() {
	c.kill()
	for _, p := range c.processes {
		c.become(p, lifecycle.Interrupted)
	}
}

var conditionWords = map[lifecycle.Condition]string{
	lifecycle.NotReady: "is not ready", lifecycle.Ready: "is ready", lifecycle.MissedStartTimeout: "missed its start timeout",
	lifecycle.NotLive: "is not live", lifecycle.Exited: "exited", lifecycle.Interrupted: "was interrupted", lifecycle.PortTaken: "found its port taken",
}

// become changes a process's condition. One that has failed can only end, and one that has ended stays so.
func (c *cell) become(p *process, condition lifecycle.Condition) {
	ends := condition == lifecycle.Exited || condition == lifecycle.Interrupted || condition == lifecycle.PortTaken
	if !p.alive || !ends && (p.condition == lifecycle.MissedStartTimeout || p.condition == lifecycle.NotLive) {
		return
	}
	c.w.say(c.name, "%s %s", p.id, conditionWords[condition])
	p.condition, p.alive = condition, !ends
	p.version++
	if !c.reporting {
		c.reporting = true
		c.w.after(time.Millisecond, func() {
			c.reporting = false
			c.report()
		})
	}
}

func (c *cell) report() {
	token, run := c.token, c.process
	if run == "" {
		return
	}
	if !c.joined {
		offer := &model.Cell{Run: run, Ip: c.ip, Zone: c.zone, Memory: cellRoom * memory, FirstPort: 20000, LastPort: 20000 + cellRoom - 1}
		c.w.join(&c.host, func(ctx context.Context, s *control.Controller) error { return s.JoinCell(ctx, token, offer) }, c.report)
		return
	}
	var seen []control.Observation
	versions := map[*process]int{}
	for _, p := range c.processes {
		if p.version > p.acknowledged {
			report := lifecycle.Report{Instance: p.id, Condition: p.condition, PID: p.pid, Reason: conditionWords[p.condition]}
			if p.task != "" && p.condition == lifecycle.Exited {
				report.ExitCode = new(int32(0))
			}
			seen, versions[p] = append(seen, control.Observation{App: p.app, Index: p.index, Report: report}), p.version
		}
	}
	var acknowledged func()
	if len(seen) > 0 {
		acknowledged = func() {
			for p, version := range versions {
				p.acknowledged = max(p.acknowledged, version)
			}
		}
	}
	c.sent++
	number := c.sent
	c.w.beat(&c.host, func(ctx context.Context, s *control.Controller) error {
		return s.ReportCell(ctx, token, run, number, seen)
	}, acknowledged)
}

// assign acts on the cell's part of a snapshot.
func (c *cell) assign(s *state.Snapshot) {
	// A server that has just loaded cannot tell a late report from a new one, so it must hear everything again.
	if s.Head.Epoch != c.epoch {
		c.epoch = s.Head.Epoch
		c.oweAll()
	}
	var ids []string
	for slot := range s.SlotsOn(c.name) {
		for _, i := range slot.Instances() {
			if i.Cell != c.name || !i.Assigned() {
				continue
			}
			ids = append(ids, i.Id)
			if !c.markers[i.Id] {
				c.spawn(&process{id: i.Id, app: slot.App, index: slot.Index, address: i.Address()}, s.Revision(slot.App, i.Revision).GetSpec(), i.Released)
			} else if i.Released {
				c.signal(i.Id)
			}
		}
	}
	for run := range s.RunsOn(c.name) {
		ids = append(ids, run.Id)
		if !c.markers[run.Id] {
			c.spawn(&process{id: run.Id, task: run.Task}, run.Spec, run.Released)
		} else if run.Released {
			c.signal(run.Id)
		}
	}
	c.processes = slices.DeleteFunc(c.processes, func(p *process) bool { return !p.alive && !slices.Contains(ids, p.id) })
}

// behaviour is the first word of a spec's command, which says what its process does.
func behaviour(spec *model.Spec) string {
	word, _, _ := strings.Cut(spec.GetCommand().GetShell(), " ")
	return word
}

func (c *cell) spawn(p *process, spec *model.Spec, released bool) {
	w := c.w
	c.markers[p.id], p.alive = true, true
	c.processes = append(c.processes, p)
	switch {
	case released:
		c.become(p, lifecycle.Exited)
		return
	case p.task == "" && w.chance(w.weather.takenPorts):
		c.become(p, lifecycle.PortTaken)
		return
	}
	p.pid = int32(len(c.markers))
	w.say(c.name, "spawns %s (%s) for %s%s", p.id, behaviour(spec), p.task, p.address)
	w.checkSpawn(c, p)
	c.become(p, lifecycle.NotReady)
	next, wait := lifecycle.Ready, w.upTo(2*time.Second)
	switch behaviour(spec) {
	case crashes:
		next = lifecycle.Exited
	case hangs:
		next, wait = lifecycle.MissedStartTimeout, startTimeout
	case works:
		next, wait = lifecycle.Exited, w.upTo(20*time.Second)
	}
	w.after(wait, func() { c.become(p, next) })
}

func (c *cell) signal(id string) {
	for _, p := range c.processes {
		if p.id == id && p.alive && !p.signalled {
			p.signalled = true
			c.w.say(c.name, "signals %s", id)
			c.w.checkUnrouted(id, "signalled")
			c.w.after(c.w.upTo(2*time.Second), func() { c.become(p, lifecycle.Exited) })
		}
	}
}
