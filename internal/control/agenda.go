package control

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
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

	// routersMoved says that a router confirmed something new, came or went.
	routersMoved bool
	// roomMoved says that some cell's free room, or its fitness, changed.
	roomMoved bool
	// uncordoning says that an operation waits to hear from a cell, which writes nothing.
	uncordoning bool
	// read is how much of the commit's journal has been taken into account.
	read int
}

func newAgenda() agenda {
	return agenda{due: set{}, watches: map[string]lifecycle.Watch{}, unplaced: set{}, routersMoved: true}
}

// begin puts on the agenda what the clock has made due.
func (a *agenda) begin(tx *state.Tx) {
	a.read = 0
	if !a.primed {
		a.primed = true
		for app := range tx.Apps() {
			a.due[app.Name] = true
		}
	}
	if a.wake.IsZero() || tx.Now.Before(a.wake) {
		return
	}
	a.wake = time.Time{}
	for app, watch := range a.watches {
		if !watch.Wake.IsZero() && !tx.Now.Before(watch.Wake) {
			a.due[app] = true
		} else {
			a.wake = earlier(a.wake, watch.Wake)
		}
	}
}

// earlier takes zero to mean never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (a *agenda) watch(app string, watch lifecycle.Watch) {
	if watch.Wake.IsZero() && !watch.Routers {
		delete(a.watches, app)
		return
	}
	a.watches[app] = watch
	a.wake = earlier(a.wake, watch.Wake)
}

// catchUp puts on the agenda what the commit's writes since the last call have made due.
func (a *agenda) catchUp(tx *state.Tx) {
	journal := tx.Journal()
	for _, change := range journal[a.read:] {
		switch change.Kind {
		case state.KindApp:
			a.due[change.Name] = true
		case state.KindSlot:
			before, after := state.Records[*model.Slot](change)
			a.due[cmp.Or(before, after).App] = true
			a.roomMoved = a.roomMoved || placed(before) != placed(after)
		case state.KindCell:
			a.roomMoved = true
			for slot := range tx.SlotsOn(change.Name) {
				a.due[slot.App] = true
			}
		case state.KindPortHold:
			a.roomMoved = true
		default:
		}
	}
	a.read = len(journal)

	if a.roomMoved {
		a.roomMoved = false
		maps.Copy(a.due, a.unplaced)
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

func (a *agenda) takeDue() []string {
	apps := a.due.sorted()
	clear(a.due)
	return apps
}
