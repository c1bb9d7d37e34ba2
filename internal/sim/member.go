package sim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

// db is the stateful app, which half of the runs have.
const db = "db"

// member is what a process has beyond others if it is one of db's.
type member struct {
	volume, domain string
	// file is the live file as its cell has written it, and loaded is what the process has taken in of that.
	file, loaded string
	// begun is the last attempt that was begun beside it, and running is that one until it ends.
	begun   string
	running *model.Attempt
	ended   members.Report
	// agreed holds the purposes of the attempts that have passed.
	agreed map[model.Purpose]bool
}

func (w *world) cell(name string) *cell {
	return w.cells[slices.IndexFunc(w.cells, func(c *cell) bool { return c.name == name })]
}

// asMember makes a member of a process whose instance is one, and returns the spec that it runs.
func asMember(p *process, instance *model.Instance, spec *model.Spec) *model.Spec {
	m := instance.Membership
	if m == nil {
		return spec
	}
	live := spec.Files["live"].Content
	p.member = &member{
		volume: m.Volume,
		domain: spec.Advertised(db, p.index).Domain,
		file:   live,
		loaded: live,
		agreed: map[model.Purpose]bool{},
	}
	if m.StandIn {
		return &model.Spec{Command: &model.Command{Shell: waits}}
	}
	return spec
}

// mount gives a member its volume, and reports whether it may start.
func (c *cell) mount(s *state.Snapshot, p *process) bool {
	_, there := c.volumes[p.volume]
	problem := ""
	if !there && s.Volume(c.name, p.volume).GetMade() {
		problem = "has gone"
	}
	if other := c.userOf(p.volume, p); other != nil {
		problem = "is still used by " + other.id
	}
	if problem != "" && c.w.losses.count == 0 {
		c.w.broken(OneUser, "%s is to start on %s, which %s", p.id, p.volume, problem)
	}
	if problem == "" && !there {
		c.volumes[p.volume] = p.index
		c.listed = false
	}
	return problem == ""
}

func (c *cell) userOf(volume string, but *process) *process {
	for _, p := range c.processes {
		if p != but && p.alive && p.member != nil && p.volume == volume {
			return p
		}
	}
	return nil
}

// removeVolumes does as it is told. Only after lost commits does the cell have to keep one itself.
func (c *cell) removeVolumes(s *state.Snapshot) {
	for volume := range s.VolumesOn(c.name) {
		if volume.State != model.VolumeState_VOLUME_STATE_REMOVING {
			continue
		}
		if p := c.userOf(volume.Id, nil); p == nil {
			delete(c.volumes, volume.Id)
			c.listed = false
		} else if c.w.losses.count == 0 {
			c.w.broken(NothingInUse, "the volume %s is removed while %s has it", volume.Id, p.id)
		}
	}
}

// inventory is nil if the server has the list.
func (c *cell) inventory() *control.Inventory {
	if c.listed || !c.w.hasDB {
		return nil
	}
	list := new(control.Inventory)
	for _, id := range slices.Sorted(maps.Keys(c.volumes)) {
		list.Volumes = append(list.Volumes, &model.Volume{Id: id, App: db, Index: c.volumes[id]})
	}
	return list
}

// syncMember writes a member's live file, and begins or kills its attempt.
func (c *cell) syncMember(s *state.Snapshot, instance *model.Instance) {
	at := slices.IndexFunc(c.processes, func(p *process) bool { return p.id == instance.Id })
	p, w := c.processes[at], c.w
	if !p.alive || p.member == nil {
		return
	}
	p.file = s.Revision(db, instance.Revision).Spec.Files["live"].Content
	a := instance.Membership.Attempt
	if p.running != nil && (!a.Running() || a.Id != p.begun) {
		c.endAttempt(p, "was killed", "")
	}
	if !a.Running() || a.Id == p.begun {
		return
	}
	p.begun, p.running = a.Id, a
	w.say(c.name, "runs %s beside %s", a.Name, p.id)
	file := p.file
	if a.Name == "load" {
		p.loaded = "half of " + file
	}
	w.after(w.upTo(pick(w, time.Second, time.Second, 4*time.Second)), func() {
		switch {
		case p.running != a || !p.alive:
		case w.chance(0.25):
			c.endAttempt(p, "exited with code 1", "")
		default:
			p.agreed[a.Purpose] = true
			if a.Name == "load" {
				p.loaded = file
			}
			due := strings.Fields(a.Env["BELAY_DUE"])
			c.endAttempt(p, "", strings.Join(due[:min(len(due), 1+w.rand.IntN(2))], " "))
		}
	})
}

func (c *cell) endAttempt(p *process, failure, stdout string) {
	c.w.say(c.name, "%s beside %s %s", p.running.Name, p.id, cmp.Or(failure, "passed"))
	p.running, p.ended = nil, members.Report{Attempt: p.begun, Failure: failure, Stdout: stdout}
	c.queueReport(p)
}

// interruptAttempts is what an agent's death does.
func (c *cell) interruptAttempts() {
	for _, p := range c.processes {
		if p.member != nil && p.running != nil {
			c.endAttempt(p, "was interrupted", "")
		}
	}
}
