package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

const (
	storm    = 50 * time.Second
	recovery = 5 * time.Minute
)

// play is a run: a cluster comes up, goes through a storm, recovers, and may then lose its server.
func (w *world) play() {
	w.build()
	w.pass(3 * time.Second)

	// Each seed has its own mix, since some bugs show only when most kinds of fault stay away.
	w.weather = weather{
		lost: pick(w, 0, 0.02, 0.2), late: pick(w, 0, 0.02, 0.2), repeated: pick(w, 0, 0.02, 0.2),
		slowCommits: pick(w, 0, 0.2, 0.9), failedCommits: pick(w, 0, 0.01, 0.06), takenPorts: pick(w, 0, 0, 0.05),
	}
	w.say("weather", "%+v", w.weather)
	if w.losses.possible = w.chance(0.3); w.losses.possible {
		w.after(w.upTo(storm), func() { w.loseCommits(w.upTo(20 * time.Second)) })
	}
	for range 5 + w.rand.IntN(20) {
		w.after(w.upTo(storm), w.operate)
	}
	for range w.rand.IntN(14) {
		w.after(w.upTo(storm), w.fault)
	}
	w.pass(storm)

	w.say("weather", "no more faults begin")
	w.weather = weather{}
	w.pass(longestDelay)
	w.converge()
	if w.chance(0.25) {
		w.loseServer()
	}
}

func (w *world) build() {
	w.apps = []string{"web", "api", pick(w, "jobs", db)}
	w.hasDB = slices.Contains(w.apps, db)
	w.startServer()
	for i := range 3 {
		name := fmt.Sprint("cell-", i+1)
		c := &cell{host: host{name: name, token: w.newToken(name)}, w: w, ip: fmt.Sprint("127.0.0.", i+1), zone: pick(w, "a", "b"), markers: map[string]bool{}, volumes: map[string]int32{}}
		w.cells = append(w.cells, c)
		c.start()
		w.after(w.upTo(heartbeat), func() { w.every(heartbeat, c.report) })
	}
	for i := range 2 {
		name := fmt.Sprint("router-", i+1)
		r := &router{host: host{name: name, token: w.newToken(name)}, w: w}
		w.routers = append(w.routers, r)
		r.start()
		w.after(w.upTo(heartbeat), func() { w.every(heartbeat, r.confirm) })
	}
	w.every(time.Second, func() {
		w.feedAll()
		w.watch()
		for _, r := range w.routers {
			r.request()
		}
	})
	for _, app := range w.apps {
		w.apply(app, serves)
	}
}

// fault breaks something, and plans its repair.
func (w *world) fault() {
	c, r := pick(w, w.cells...), pick(w, w.routers...)
	lasts := w.upTo(pick(w, 3*time.Second, 15*time.Second, 60*time.Second))
	switch w.rand.IntN(14) {
	case 0:
		w.stopServer()
		w.after(lasts/3, w.startServer)
	case 1:
		w.storeOutage(lasts / 3)
	case 2:
		w.weather.freeze = lasts / 3
	case 3, 4:
		w.partition(&c.host, lasts)
	case 5, 6:
		w.partition(&r.host, 2*lasts)
	case 7:
		w.say(c.name, "loses its agent")
		c.kill()
		w.after(lasts, func() {
			if c.process == "" && w.chance(0.5) {
				c.start() // This one dies at once, with its join on the way.
				c.kill()
			}
			c.start()
		})
	case 8:
		w.say(c.name, "reboots")
		c.powerOff()
		w.after(lasts, c.start)
	case 9:
		if w.say(r.name, "stops"); r.process != "" && w.chance(0.3) {
			r.leave()
		}
		r.kill()
		w.after(lasts, r.start)
	case 10:
		switch {
		case w.losses.possible:
			w.loseCommits(lasts / 3)
		case w.chance(0.5):
			w.destroy(&c.host, func() { c.powerOff(); clear(c.volumes) }, c.start)
		default:
			w.destroy(&r.host, r.kill, r.start)
		}
	default:
		w.harm(c, lasts/3)
	}
}

func (w *world) storeOutage(lasts time.Duration) {
	w.say("store", "is down for %s", lasts.Round(time.Millisecond))
	w.store.setDown(true)
	w.outageUntil = max(w.outageUntil, w.now()+lasts)
	w.after(lasts, func() { w.store.setDown(false) })
}

func (w *world) partition(h *host, lasts time.Duration) {
	way := pick(w, "to and from", "to and from", "to", "from")
	w.say(h.name, "gets nothing %s the server for %s", way, lasts.Round(time.Millisecond))
	if way != "from" {
		h.muteUntil = w.now() + lasts
	}
	if way != "to" {
		h.deafUntil = w.now() + lasts
	}
}

func (w *world) destroy(h *host, stop, start func()) {
	if !h.gone {
		w.say(h.name, "is dead for good")
		h.gone = true
		stop()
		w.forget(h, start)
	}
}

// harm has one of a cell's ready instances crash, fail its liveness probe, or be unready for a time.
func (w *world) harm(c *cell, lasts time.Duration) {
	ready := slices.DeleteFunc(slices.Clone(c.processes), func(p *process) bool { return p.condition != lifecycle.Ready })
	if len(ready) == 0 {
		return
	}
	p := pick(w, ready[len(ready)-1], pick(w, ready...))
	c.become(p, pick(w, lifecycle.Exited, lifecycle.NotLive, lifecycle.NotReady, lifecycle.NotReady))
	w.after(lasts, func() { c.become(p, lifecycle.Ready) })
}

// converge waits until the cluster is as it was asked to be.
func (w *world) converge() {
	deadline := w.now() + recovery
	for w.violation == nil {
		w.pass(heartbeat)
		amiss := w.amiss()
		if amiss == "" {
			break
		}
		if w.now() > deadline {
			w.broken(Converges, "%s after %s without faults", amiss, recovery)
		}
		if w.server != nil {
			w.unblock(w.server.published)
		}
	}
	audited := false
	w.audit(func() { audited = true })
	if w.pass(time.Second); !audited {
		w.broken(Converges, "the audit is not answered")
	}
}

// unblock takes away what belay is documented to wait for without end: a pause, a drain that lacks room or
// leave, a revision that fits nowhere or has nothing to go back to, a failed first release, and strays.
func (w *world) unblock(s *state.Snapshot) {
	if w.stale() && (s.Head.EventSeq == uint64(len(w.ledger.events)) || !s.TermHasEvents()) {
		w.runTask() // Only a commit finds a loss that has none of this leader's events.
	}
	for stray := range s.Strays() {
		if !stray.Unwanted {
			w.prune(stray.Cell)
			break
		}
	}
	for app := range s.Apps() {
		does := behaviour(s.Revision(app.Name, app.Revision).GetSpec())
		switch {
		case app.Deleted:
		case app.Paused:
			w.pause(app.Name, false)
		case app.Gate.GetFailed():
			w.apply(app.Name, serves)
		case app.Stateful:
		case does == oversized || does != serves && app.GoodRevision == 0:
			w.apply(app.Name, serves)
		}
	}
	w.unblockMembers(s)
	draining := false
	for cell := range s.Cells() {
		switch {
		case !cell.Cordoned:
		case draining:
			w.uncordon(cell.Name)
		case !cell.AllowDowntime:
			w.drain(cell.Name, true)
		}
		draining = draining || cell.Cordoned
	}
}

// amiss says what keeps the cluster from having converged, or nothing.
func (w *world) amiss() string {
	if w.server == nil || w.stale() || w.now() < w.outageUntil+heartbeat || w.server.published.Head.Seq != w.ledger.last.To.Seq {
		return "the server is away"
	}
	s := w.server.published
	if amiss := w.machinesAmiss(s); amiss != "" {
		return amiss
	}
	for app := range s.Apps() {
		slots := slices.Collect(s.Slots(app.Name))
		if app.Deleted || len(slots) != int(app.Instances) {
			return fmt.Sprintf("%s has %d slots for %d instances", app.Name, len(slots), app.Instances)
		}
		for _, slot := range slots {
			if !w.settled(s, app, slot) {
				return fmt.Sprintf("%s is %v", slot.Name(), slot)
			}
		}
	}
	for _, c := range w.cells {
		for _, p := range c.processes {
			if instance, _ := s.Slot(p.app, p.index).Find(p.id); p.alive && instance == nil && (p.managed == nil || p.job == "") {
				return p.id + " still runs"
			}
		}
	}
	for stray := range s.Strays() {
		return stray.Id + " is a stray"
	}
	for op := range s.RunningOperations() {
		return fmt.Sprintf("%s %d waits for %q", op.Kind.Word(), op.Id, op.Waiting)
	}
	if amiss := tasksAmiss(s); amiss != "" {
		return amiss
	}
	for hold := range s.PortHolds() {
		if hold.Until == nil {
			return "the ports of " + hold.Instance + " are held"
		}
	}
	if w.watcher.cursor != s.Head.EventSeq {
		return fmt.Sprintf("a watcher has %d of %d events", w.watcher.cursor, s.Head.EventSeq)
	}
	return w.membersAmiss(s)
}

func (w *world) settled(s *state.Snapshot, app *model.App, slot *model.Slot) bool {
	c := slot.Current
	if !c.GetReady() || slot.Outgoing != nil || slot.Suspect != nil || len(slot.Retiring) > 0 || slot.HandingOver {
		return false
	}
	p := w.running(c.Id)
	return p != nil && p.condition == lifecycle.Ready && c.Revision == app.Revision && app.GoodRevision == app.Revision &&
		c.Mark == model.Mark_MARK_UNSPECIFIED && !s.Cell(c.Cell).Cordoned
}

func (w *world) machinesAmiss(s *state.Snapshot) string {
	reached := func(h *host) bool { return h.joined && w.now() > max(h.muteUntil, h.deafUntil)+heartbeat }
	for _, c := range w.cells {
		if !reached(&c.host) || s.Cell(c.name).GetLost() {
			return c.name + " is away"
		}
	}
	for _, r := range w.routers {
		if record := s.Router(r.process); !reached(&r.host) || record == nil || record.LostAt != 0 || !slices.Equal(r.table, tableAt(s)) {
			return r.name + " is away or out of date"
		}
	}
	return ""
}

// loseServer holds that a settled cluster is left alone by a server that was away for longer than any
// machine may be silent.
func (w *world) loseServer() {
	if w.violation != nil {
		return
	}
	writes := w.ledger.slotWrites
	w.stopServer()
	w.pass(routerSilence + time.Second)
	w.startServer()
	w.pass(cellSilence + heartbeat)
	if w.ledger.slotWrites != writes {
		w.broken(NotInThePath, "the server's return changed a slot")
	}
}
