package control

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

type set map[string]bool

// sorted makes the order of work, and so of events, follow from the state alone.
func (s set) sorted() []string { return slices.Sorted(maps.Keys(s)) }

// agenda knows which apps need another look, and when.
type agenda struct {
	// primed says that every app has been put on it since the state was loaded.
	primed bool
	due    set
	// watches holds what each app asked to be woken for; wake is no later than the first of their times.
	watches map[string]lifecycle.Watch
	wake    time.Time
	// unplaced are the apps with an instance that fits nowhere.
	unplaced set
	// waiters has, for an app, those whose gates or jobs may move at its next change.
	waiters map[string]set
	// unheard are the apps with a job that waits for the cells' first reports.
	unheard set
	// aside are the apps whose rules have failed, and passes counts how often each app's have written in this commit.
	aside  map[string]*aside
	passes map[string]int

	// The same for tasks.
	dueTasks      set
	taskWakes     map[string]time.Time
	unplacedTasks set
	// answered are the cells that have said which inherited tasks they ran.
	answered set
	// dropped is since when no router has had each stray that waits for its release.
	dropped map[string]time.Time

	// roomMoved says that some cell's free room, or its fitness, changed.
	roomMoved bool
	// polling says that some operation must be looked at in every round.
	polling bool
	// read is how much of the commit's journal has been taken into account.
	read int
}

func newAgenda() agenda {
	return agenda{
		due:           set{},
		watches:       map[string]lifecycle.Watch{},
		unplaced:      set{},
		waiters:       map[string]set{},
		unheard:       set{},
		dueTasks:      set{},
		taskWakes:     map[string]time.Time{},
		unplacedTasks: set{},
		answered:      set{},
		aside:         map[string]*aside{},
		passes:        map[string]int{},
	}
}

// begin puts on the agenda what the clock has made due.
func (a *agenda) begin(tx *state.Tx) {
	a.read = 0
	clear(a.passes)
	if !a.primed {
		a.primed = true
		for app := range tx.Apps() {
			a.due[app.Name] = true
		}
		for task := range tx.Tasks() {
			a.dueTasks[task.Id] = true
		}
	}
	if a.wake.IsZero() || tx.Now.Before(a.wake) {
		return
	}
	a.wake = time.Time{}
	check := func(due set, name string, wake time.Time) {
		if !wake.IsZero() && !tx.Now.Before(wake) {
			due[name] = true
		} else {
			a.wake = model.Earlier(a.wake, wake)
		}
	}
	for app, watch := range a.watches {
		check(a.due, app, watch.Wake)
	}
	for id, wake := range a.taskWakes {
		check(a.dueTasks, id, wake)
	}
}

func (a *agenda) watch(app string, watch lifecycle.Watch) {
	// A timer that has run out needs no wake, but would start again if it were forgotten.
	if watch.Wake.IsZero() && !watch.Routers && len(watch.Timers) == 0 {
		delete(a.watches, app)
		return
	}
	a.watches[app] = watch
	a.wake = model.Earlier(a.wake, watch.Wake)
}

// wakeAt has an app looked at again at a time, and for nothing else that it had asked for.
func (a *agenda) wakeAt(app string, wake time.Time) {
	a.watch(app, lifecycle.Watch{Wake: wake, Timers: a.watches[app].Timers})
}

func (a *agenda) wakeTask(id string, wake time.Time) {
	if wake.IsZero() {
		delete(a.taskWakes, id)
		return
	}
	a.taskWakes[id], a.wake = wake, model.Earlier(a.wake, wake)
}

// await has an app looked at again when one of some others changes.
func (a *agenda) await(waiter string, others iter.Seq[string]) {
	for app := range others {
		if a.waiters[app] == nil {
			a.waiters[app] = set{}
		}
		a.waiters[app][waiter] = true
	}
}

// changed makes an app due, with those that wait for it.
func (a *agenda) changed(app string) {
	a.due[app] = true
	maps.Copy(a.due, a.waiters[app])
	delete(a.waiters, app)
}

// noteTask makes a task due, and the app whose release or job it is.
func (a *agenda) noteTask(tx *state.Tx, id string) {
	a.dueTasks[id] = true
	if task := tx.Task(id); task.Managed() {
		a.due[task.App] = true
	}
}

// unread returns the commit's writes since the last call.
func (a *agenda) unread(tx *state.Tx) []state.Change {
	journal := tx.Journal()
	changes := journal[a.read:]
	a.read = len(journal)
	return changes
}

// note puts on the agenda what a write has made due, beyond the app of a slot.
func (a *agenda) note(tx *state.Tx, change state.Change) {
	switch change.Kind {
	case state.KindApp:
		a.changed(change.Name)
	case state.KindRevision:
		if _, after := state.Records[*model.Revision](change); after.GetFailure() != nil {
			a.changed(after.App)
		}
	case state.KindOperation:
		// A command may mend what had an app set aside.
		if before, op := state.Records[*model.Operation](change); before == nil && a.aside[op.GetApp()] != nil {
			a.aside[op.App].retryAt, a.due[op.App] = time.Time{}, true
		}
	case state.KindTask:
		a.noteTask(tx, change.Name)
	case state.KindSlot:
		before, after := state.Records[*model.Slot](change)
		a.roomMoved = a.roomMoved || placed(before) != placed(after)
	case state.KindCell:
		a.roomMoved = true
		for slot := range tx.SlotsOn(change.Name) {
			a.due[slot.App] = true
		}
		for run := range tx.RunsOn(change.Name) {
			a.noteTask(tx, run.Task)
		}
		for _, slot := range members.OnCell(tx.Snapshot, change.Name) {
			a.due[slot.App] = true
		}
	case state.KindVolume:
		a.roomMoved = a.roomMoved || change.After == nil
	case state.KindPortHold, state.KindRun, state.KindStray:
		a.roomMoved = a.roomMoved || change.Before == nil || change.After == nil
		if run, after := state.Records[*model.Run](change); run != nil && after == nil {
			a.noteTask(tx, run.Task)
		}
	default:
	}
}

// placed counts the instances of a slot that take room on a cell.
func placed(slot *model.Slot) int {
	n := 0
	for _, instance := range slot.Instances() {
		if instance.Cell != "" {
			n++
		}
	}
	if slot.GetMember().GetCell() != "" {
		n++ // It has room set aside.
	}
	return n
}

// wakeForRouters makes due the apps that await a confirmation.
func (a *agenda) wakeForRouters() {
	for app, watch := range a.watches {
		if watch.Routers {
			a.due[app] = true
		}
	}
}

// takeDue returns the apps and the tasks that are due, with all that did not fit if there may now be room.
func (a *agenda) takeDue() (apps, tasks []string) {
	if a.roomMoved {
		a.roomMoved = false
		//mutant:ignore-new-room
		maps.Copy(a.due, a.unplaced)
		maps.Copy(a.dueTasks, a.unplacedTasks)
	}
	apps, tasks = a.due.sorted(), a.dueTasks.sorted()
	clear(a.due)
	clear(a.dueTasks)
	return apps, tasks
}
