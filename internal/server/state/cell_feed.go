package state

import (
	"cmp"
	"slices"
	"sync"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state/sorted"
)

// cellFeedChanges bounds what waits for one cell. Beyond it, the cell must resync.
const cellFeedChanges = 10_000

// CellFeed leads a watcher through only the changes that may concern one cell. A commit wakes no other, so
// its cost does not grow with the number of cells, and a feed with no news holds on to no snapshot.
type CellFeed struct {
	w    *Writer
	cell string
	news chan struct{}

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
	f := &CellFeed{w: w, cell: cell, news: make(chan struct{}, 1), resync: true}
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

// Next returns what has happened since the last call, as one commit, and a snapshot that is for this cell
// the same as that call's.
func (f *CellFeed) Next() (last *Snapshot, _ Update) {
	f.w.feeds.mu.Lock()
	defer f.w.feeds.mu.Unlock()
	update := Update{Snapshot: f.w.Snapshot(), Resync: f.resync, Outdated: f.news}
	if len(f.changes) > 0 {
		update.Commits = []*Commit{{Seq: update.Snapshot.Head.Seq, Changes: f.changes}}
	}
	last = cmp.Or(f.last, update.Snapshot)
	f.last, f.changes, f.resync = nil, nil, false
	select {
	case <-f.news:
	default:
	}
	return last, update
}

func (f *CellFeed) add(last *Snapshot, change Change) {
	switch n := len(f.changes); {
	case f.resync, n > 0 && f.changes[n-1] == change:
	case n == cellFeedChanges:
		f.restart()
	default:
		f.last, f.changes = cmp.Or(f.last, last), append(f.changes, change)
		f.wake()
	}
}

func (f *CellFeed) restart() {
	f.last, f.changes, f.resync = nil, nil, true
	f.wake()
}

func (f *CellFeed) wake() {
	select {
	case f.news <- struct{}{}:
	default:
	}
}

// deal hands a commit's changes to the feeds, or with no commit has them resync. It needs the lock.
func (all *cellFeeds) deal(last, now *Snapshot, commit *Commit) {
	if commit == nil {
		for _, feeds := range all.byCell {
			for _, f := range feeds {
				f.restart()
			}
		}
		return
	}
	if len(all.byCell) == 0 {
		return
	}
	withVolumes := sync.OnceValue(now.cellsWithVolumes)
	for _, change := range commit.Changes {
		tell := func(cell string) {
			for _, f := range all.byCell[cell] {
				f.add(last, change)
			}
		}
		now.rerouted(change, tell)
		if readdresses(change) {
			for cell := range all.byCell {
				tell(cell)
			}
		}
		if concerned(change, tell) {
			for _, cell := range withVolumes() {
				tell(cell)
			}
		}
	}
}

// readdresses reports whether a machine's addresses have changed, which concerns every cell's firewall.
func readdresses(change Change) bool {
	before, after := Records[*model.Token](change)
	return before.GetAddressedAt() != after.GetAddressedAt()
}

// concerned names the cells that a change is about. It reports whether it may also concern any cell that has a
// member of a stateful app, since those are told of their peers.
func concerned(change Change, tell func(cell string)) (members bool) {
	switch change.Kind {
	case KindSlot:
		before, after := Records[*model.Slot](change)
		for _, slot := range [...]*model.Slot{before, after} {
			for _, instance := range slot.Instances() {
				tell(instance.Cell)
			}
		}
		return before.GetMember() != nil || after.GetMember() != nil
	case KindRun:
		tell(cmp.Or(Records[*model.Run](change)).Cell)
	case KindStray:
		tell(cmp.Or(Records[*model.Stray](change)).Cell)
	case KindToken:
		tell(cmp.Or(Records[*model.Token](change)).Machine)
	case KindCell:
		before, after := Records[*model.Cell](change)
		tell(change.Name)
		return before.GetIp() != after.GetIp()
	case KindVolume:
		tell(cmp.Or(Records[*model.Volume](change)).Cell)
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

// rerouted names the cells of an app whose hosts have changed, since their probes send those.
func (s *Snapshot) rerouted(change Change, tell func(cell string)) {
	if change.Kind != KindApp || model.SameHosts(Records[*model.App](change)) {
		return
	}
	for slot := range s.Slots(change.Name) {
		for _, instance := range slot.Instances() {
			tell(instance.Cell)
		}
	}
}

func (s *Snapshot) cellsWithVolumes() (cells []string) {
	for volume := range sorted.Under(s.index.volumesByCell, "") {
		cells = append(cells, volume.Cell)
	}
	return slices.Compact(cells)
}
