package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/members"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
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

// stateful is what users have asked of db.
type stateful struct {
	manifest *model.Manifest
	// discarded and removed hold the volumes that a user has given up.
	discarded, removed map[string]bool
	// volumeOf has each member that was ever spawned.
	volumeOf map[string]string
}

// applyStateful makes a manifest db's. Some keep the last command, and so change only what is live.
func (w *world) applyStateful(m *model.Manifest, does string) {
	command := &model.Command{Shell: "ctl"}
	maybe := func() *model.Command { return pick(w, command, nil) }
	spec, last := m.Spec, w.stateful.manifest
	spec.Strategy, spec.Surge = 0, 0
	spec.Files = map[string]*model.File{"live": {Content: w.newID("live"), OnChange: "load"}}
	spec.Stateful = &model.Stateful{
		ExposeMembers: pick(w, "", "", "a.test", "b.test"), StopOrder: pick(w, command, nil, nil), MayStop: maybe(), BeforeStop: maybe(), BeforeRemove: maybe(),
		Hooks: map[string]*model.Hook{
			"load":  {Command: command},
			"after": {Command: command, RunOn: pick(w, model.RunOn_RUN_ON_ONE, model.RunOn_RUN_ON_EACH), After: model.Occasion(1 + w.rand.IntN(3))},
		},
	}
	if last != nil && does == serves && behaviour(last.Spec) == serves && w.chance(0.4) {
		spec.Command, spec.Stateful.ExposeMembers = last.Spec.Command, last.Spec.Stateful.ExposeMembers
	}
	w.stateful.manifest = m
	w.say("user", "db is to be %v", spec.Stateful)
}

// changeLive changes only db's live file, and may do so again while the hook for that runs.
func (w *world) changeLive() {
	m := proto.CloneOf(w.stateful.manifest)
	m.Instances, m.Spec.Files["live"].Content = nil, w.newID("live")
	delete(m.Spec.Env, after) // It is applied alone.
	w.command("apply db with only its live file changed", func(ctx context.Context, c *control.Controller) (uint64, error) {
		_, err := c.Apply(ctx, []*model.Manifest{m})
		return 0, err
	})
	if w.chance(0.5) && w.now() < storm {
		w.after(w.upTo(time.Second), w.changeLive)
	}
}

// volumesOn picks some of a cell's volumes, or all, to be discarded.
func (w *world) volumesOn(cell string, share float64) (ids []string) {
	if w.server != nil {
		for volume := range w.server.published.VolumesOn(cell) {
			if w.chance(share) {
				ids, w.stateful.discarded[volume.Id] = append(ids, volume.Id), true
			}
		}
	}
	return ids
}

func (w *world) removeVolume(id string) {
	w.stateful.removed[id] = true
	w.command("volume rm "+id, func(ctx context.Context, c *control.Controller) (uint64, error) { return 0, c.RemoveVolume(ctx, id) })
}

// removeAnyVolume does not look at whether it is in use.
func (w *world) removeAnyVolume() {
	if w.server == nil {
		return
	}
	if volumes := slices.Collect(w.server.published.Volumes()); len(volumes) > 0 {
		w.removeVolume(pick(w, volumes...).Id)
	}
}

// unblockMembers takes away what members wait for without end: a drain, a bad revision, the ports of
// volumes that nobody has, and a volume that went while the store did not know.
func (w *world) unblockMembers(s *state.Snapshot) {
	for volume := range s.Volumes() {
		slot, c := s.Slot(db, volume.Index), w.cell(volume.Cell)
		switch _, there := c.volumes[volume.Id]; {
		case !slot.Uses(volume.Id):
			w.removeVolume(volume.Id)
		case slot.Member.GetVolume() != volume.Id:
		case volume.Made && !there && w.losses.count > 0:
			w.stateful.discarded[volume.Id] = true
			w.drain(volume.Cell, true, volume.Id)
		case s.Cell(volume.Cell).Cordoned && !slot.Member.Discard:
			w.uncordon(volume.Cell)
		}
	}
	if app := s.App(db); app != nil && !app.Deleted && behaviour(s.Revision(db, app.Revision).Spec) != serves {
		w.apply(db, serves)
	}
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
	p.member = &member{volume: m.Volume, domain: spec.Advertised(db, p.index).Domain, file: live, loaded: live, agreed: map[model.Purpose]bool{}}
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

// tend writes a member's live file, and begins or kills its attempt.
func (c *cell) tend(s *state.Snapshot, instance *model.Instance) {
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
			if p.agreed[a.Purpose] = true; a.Name == "load" {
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
	c.owe(p)
}

// interruptAttempts is what an agent's death does.
func (c *cell) interruptAttempts() {
	for _, p := range c.processes {
		if p.member != nil && p.running != nil {
			c.endAttempt(p, "was interrupted", "")
		}
	}
}

// membersAmiss says what db still lacks, beyond what any app may.
func (w *world) membersAmiss(s *state.Snapshot) string {
	app := s.App(db)
	var spec *model.Spec
	if app != nil {
		spec = s.Revision(db, app.Revision).Spec
	}
	for e := range s.EndpointsOf(db) {
		if !e.Internal() && (spec == nil || e.Domain != spec.Advertised(db, 0).Domain) {
			return "the endpoint " + e.Name + " is still there"
		}
	}
	for volume := range s.Volumes() {
		if volume.State == model.VolumeState_VOLUME_STATE_REMOVING {
			return "the volume " + volume.Id + " is still there"
		}
	}
	if app.GetInstances() == 0 {
		return ""
	}
	if _, owed := w.server.control.Standing(s, app); len(owed) > 0 {
		return fmt.Sprint("hooks are owed: ", owed)
	}
	for slot := range s.Slots(db) {
		p := w.running(slot.Current.GetId())
		if want := spec.Files["live"].Content; p != nil && p.condition == lifecycle.Ready && p.loaded != want && w.losses.count == 0 {
			w.broken(NoCommandsWhileMoving, "no hook is owed, though %s has loaded %s instead of %s", p.id, p.loaded, want)
		}
	}
	return ""
}
