package state

import (
	"cmp"
	"slices"
	"sync"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
	"github.com/belay-run/belay/internal/server/state/sorted"
)

// cellFeedChanges bounds what waits for one cell. Beyond it, the cell must resync.
const cellFeedChanges = 10_000

// CellFeed gives a watcher only the changes that may concern one cell. A commit wakes only the feeds of the cells that
// it concerns, so its cost does not grow with the number of cells. An idle feed keeps no snapshot in memory.
type CellFeed struct {
	w      *Writer
	cell   string
	wakeup chan struct{}

	// These need the lock of the writer's feeds. last is the state before the first of the changes.
	last    *Snapshot
	changes []Change
	resync  bool
}

type cellFeeds struct {
	mu     sync.Mutex
	byCell map[string][]*CellFeed
}

// FeedCell begins a feed, whose first update is a resync. It must be closed.
func (w *Writer) FeedCell(cell string) *CellFeed {
	f := &CellFeed{w: w, cell: cell, wakeup: make(chan struct{}, 1), resync: true}
	w.feeds.mu.Lock()
	defer w.feeds.mu.Unlock()
	if w.feeds.byCell == nil {
		w.feeds.byCell = map[string][]*CellFeed{}
	}
	w.feeds.byCell[cell] = append(w.feeds.byCell[cell], f)
	return f
}

// Close ends the feed.
func (f *CellFeed) Close() {
	all := &f.w.feeds
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byCell[f.cell] = slices.DeleteFunc(all.byCell[f.cell], func(other *CellFeed) bool { return other == f })
	if len(all.byCell[f.cell]) == 0 {
		delete(all.byCell, f.cell)
	}
}

// Next returns the changes since the last call, as one commit. As far as this cell is concerned, last is the state
// before them.
func (f *CellFeed) Next() (last *Snapshot, _ Update) {
	f.w.feeds.mu.Lock()
	defer f.w.feeds.mu.Unlock()
	update := Update{Snapshot: f.w.Snapshot(), Resync: f.resync, Outdated: f.wakeup}
	if len(f.changes) > 0 {
		update.Commits = []*Commit{{Seq: update.Snapshot.Head.Seq, Changes: f.changes}}
	}
	last = cmp.Or(f.last, update.Snapshot)
	f.last, f.changes, f.resync = nil, nil, false
	select {
	case <-f.wakeup:
	default:
	}
	return last, update
}

func (f *CellFeed) add(last *Snapshot, change Change) {
	switch n := len(f.changes); {
	case f.resync, n > 0 && f.changes[n-1] == change:
	case n == cellFeedChanges:
		f.needResync()
	default:
		f.last = cmp.Or(f.last, last)
		f.changes = append(f.changes, change)
		wait.Poke(f.wakeup)
	}
}

func (f *CellFeed) needResync() {
	f.last, f.changes, f.resync = nil, nil, true
	wait.Poke(f.wakeup)
}

// distribute hands a commit's changes to the feeds that they concern. With no commit, every feed must resync. The
// caller holds the lock.
func (all *cellFeeds) distribute(last, now *Snapshot, commit *Commit) {
	if commit == nil {
		for _, feeds := range all.byCell {
			for _, f := range feeds {
				f.needResync()
			}
		}
		return
	}
	if len(all.byCell) == 0 {
		return
	}
	withVolumes := sync.OnceValue(now.cellsWithVolumes)
	for _, change := range commit.Changes {
		notify := func(cell string) {
			for _, f := range all.byCell[cell] {
				f.add(last, change)
			}
		}
		now.notifyRerouted(change, notify)
		if change.ChangesAddresses() {
			for cell := range all.byCell {
				notify(cell)
			}
		}
		if notifyAffected(change, notify) {
			for _, cell := range withVolumes() {
				notify(cell)
			}
		}
	}
}

// ChangesAddresses reports whether a machine's addresses have changed, which concerns every cell's firewall.
func (c Change) ChangesAddresses() bool {
	before, after := Records[*model.Token](c)
	return before.GetAddressedAt() != after.GetAddressedAt()
}

// OfMember reports whether a change is to the slot of a stateful app's member.
func (c Change) OfMember() bool {
	before, after := Records[*model.Slot](c)
	return before.GetMember() != nil || after.GetMember() != nil
}

// notifyAffected notifies the cells that a change is about. It reports whether the change may also concern every cell
// that has a member of a stateful app, since those are told of their peers.
func notifyAffected(change Change, notify func(cell string)) (members bool) {
	switch change.Kind {
	case KindSlot:
		before, after := Records[*model.Slot](change)
		for _, slot := range [...]*model.Slot{before, after} {
			for _, instance := range slot.Instances() {
				notify(instance.Cell)
			}
		}
		return change.OfMember()
	case KindRun:
		notify(cmp.Or(Records[*model.Run](change)).Cell)
	case KindOrphan:
		notify(cmp.Or(Records[*model.Stray](change)).Cell)
	case KindToken:
		notify(cmp.Or(Records[*model.Token](change)).Machine)
	case KindCell:
		before, after := Records[*model.Cell](change)
		notify(change.Name)
		return before.GetIp() != after.GetIp()
	case KindVolume:
		notify(cmp.Or(Records[*model.Volume](change)).Cell)
		return true
	case KindApp:
		before, after := Records[*model.App](change)
		return before.GetStateful() || after.GetStateful()
	case KindEndpoint:
		return true
	default:
	}
	return false
}

// notifyRerouted notifies the cells of an app whose hosts have changed, since their probes send those hosts.
func (s *Snapshot) notifyRerouted(change Change, notify func(cell string)) {
	if change.Kind != KindApp || model.SameHosts(Records[*model.App](change)) {
		return
	}
	for slot := range s.Slots(change.Name) {
		for _, instance := range slot.Instances() {
			notify(instance.Cell)
		}
	}
}

func (s *Snapshot) cellsWithVolumes() (cells []string) {
	for volume := range sorted.Under(&s.index.volumesByCell, "") {
		cells = append(cells, volume.Cell)
	}
	return slices.Compact(cells)
}
