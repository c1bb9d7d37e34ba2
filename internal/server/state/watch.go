package state

import (
	"iter"
	"slices"
)

// The window of recent commits is bounded both ways. A watcher that falls out of it must resync.
const (
	windowCommits = 4096
	windowChanges = 100_000
)

// Commit is what one transaction changed.
type Commit struct {
	Seq     uint64
	Changes []Change
}

// publication is what readers see. Its window shares an array with later ones, which only append.
type publication struct {
	snapshot *Snapshot
	window   []*Commit
	// changes counts those in the window, and dropped those that have left it and are still in its array.
	changes, dropped int
	// outdated is closed when there is a newer publication.
	outdated chan struct{}
}

// publish makes a snapshot visible and then wakes the watchers. With no commit, the window starts anew.
func (w *Writer) publish(snapshot *Snapshot, commit *Commit) {
	w.overlay = snapshot.fork()
	last := w.published.Load()
	next := &publication{snapshot: snapshot, outdated: make(chan struct{})}
	if commit != nil {
		next.window = append(last.window, commit) //nolint:gocritic // Readers of last never look past its length.
		next.changes = last.changes + len(commit.Changes)
		next.dropped = last.dropped
		for len(next.window) > windowCommits || next.changes > windowChanges {
			next.changes -= len(next.window[0].Changes)
			next.dropped += len(next.window[0].Changes)
			next.window = next.window[1:]
		}
		if next.dropped > windowChanges/10 {
			next.window = slices.Clone(next.window)
			next.dropped = 0
		}
	}
	w.feeds.mu.Lock()
	defer w.feeds.mu.Unlock()
	w.published.Store(next)
	if last != nil {
		close(last.outdated)
		w.feeds.distribute(last.snapshot, snapshot, commit)
	}
}

// Snapshot returns the state as of the last commit.
func (w *Writer) Snapshot() *Snapshot { return w.published.Load().snapshot }

// Update leads a watcher from the snapshot that it has to the newest.
type Update struct {
	Snapshot *Snapshot
	// Commits are all those in between, in order, unless Resync is set.
	Commits []*Commit
	// Resync says that the commits in between are not known, so the watcher must start from Snapshot.
	Resync bool
	// Outdated can be received from once there is more.
	Outdated <-chan struct{}
}

// Since says what has happened after a snapshot; for nil, it is a resync. Watchers pull with it, so a
// slow one holds up nobody and nothing queues for it.
func (w *Writer) Since(last *Snapshot) Update {
	p := w.published.Load()
	update := Update{Snapshot: p.snapshot, Outdated: p.outdated}
	head := p.snapshot.Head
	if last == nil || last.Term() != p.snapshot.Term() || head.Seq-last.Head.Seq > uint64(len(p.window)) {
		update.Resync = true
		return update
	}
	update.Commits = p.window[len(p.window)-int(head.Seq-last.Head.Seq):]
	return update
}

// Feed leads a watcher through every commit.
type Feed struct {
	w    *Writer
	last *Snapshot
}

// Feed begins one, whose first update is a resync.
func (w *Writer) Feed() *Feed { return &Feed{w: w} }

// Next returns the snapshot of the last call, which is nil at first, and what has happened since.
func (f *Feed) Next() (last *Snapshot, update Update) {
	last = f.last
	update = f.w.Since(f.last)
	f.last = update.Snapshot
	return last, update
}

// Changes yields the changes of every commit, in order.
func (u Update) Changes() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for _, commit := range u.Commits {
			for _, change := range commit.Changes {
				if !yield(change) {
					return
				}
			}
		}
	}
}
