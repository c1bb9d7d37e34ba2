package state

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// keptTerms bounds the timeline. A position from an older term counts as lost.
	keptTerms = 1000
	// checkEvery is how soon an idle writer notices that the store has gone back.
	checkEvery = 2 * time.Second
)

// ErrRewound says that the store lacks commits that this writer has made.
var ErrRewound = errors.New("the database has lost commits that it had acknowledged")

// Position is a commit, and a term that had it. Numbers alone say nothing, since a restore or a failover to a
// replica that was behind gives them out again.
type Position struct {
	Term string
	Seq  uint64
}

func (s *Snapshot) timeline() *model.Timeline { return timelines.Get(s, "") }

func (s *Snapshot) term() *model.Term {
	terms := s.timeline().Terms
	return terms[len(terms)-1]
}

// Term names the load of the state that this snapshot comes from.
func (s *Snapshot) Term() string { return s.term().Id }

// TermBegan is the first commit of that term.
func (s *Snapshot) TermBegan() uint64 { return s.term().FirstSeq }

// Position is the snapshot's own.
func (s *Snapshot) Position() Position { return Position{s.Term(), s.Head.Seq} }

// endOfTerm returns the last commit and the last event that the snapshot has of a term.
func (s *Snapshot) endOfTerm(id string) (seq, event uint64, known bool) {
	seq, event = s.Head.Seq, s.Head.EventSeq
	for _, term := range slices.Backward(s.timeline().Terms) {
		if term.Id == id {
			return seq, event, true
		}
		seq, event = term.FirstSeq-1, term.FirstEvent-1
	}
	return 0, 0, false
}

// Follows reports whether a commit is one of those that led to the snapshot.
func (s *Snapshot) Follows(p Position) bool {
	last, _, known := s.endOfTerm(p.Term)
	return known && p.Seq <= last
}

// FollowsEvent reports whether the event that a term knew by a number is the one that has it here.
func (s *Snapshot) FollowsEvent(term string, event uint64) bool {
	_, last, known := s.endOfTerm(term)
	//mutant:cursor-in-any-term
	kept := event <= last
	return known && kept
}

// Inherited lists the tasks that were pending when the term began, as they were then. Commits that were
// lost may have started them.
func (s *Snapshot) Inherited() []*model.Task { return s.inherited.tasks }

// InheritedID reports whether an instance had yet to be given to a cell when the term began. Commits that were
// lost may have done that.
func (s *Snapshot) InheritedID(id string) bool { return s.inherited.instances[id] }

// inheritance is what had not been started when the state was loaded.
type inheritance struct {
	tasks     []*model.Task
	instances map[string]bool
}

func inheritanceOf(s *Snapshot) inheritance {
	in := inheritance{instances: map[string]bool{}}
	for task := range s.Tasks() {
		if task.State == model.TaskState_TASK_STATE_PENDING {
			in.tasks = append(in.tasks, task)
		}
	}
	for slot := range slots.List(s, "") {
		if slot.Current != nil && !slot.Current.Assigned() {
			in.instances[slot.Current.Id] = true
		}
	}
	return in
}

// beginTerm stores a new term on top of what was loaded, so that no reader sees a position of one that the
// store does not have.
func (w *Writer) beginTerm(ctx context.Context, loaded *Snapshot) error {
	loaded.inherited = inheritanceOf(loaded)
	var earlier []*model.Term
	if timeline := loaded.timeline(); timeline.GetHistory() == loaded.Head.History {
		earlier = timeline.GetTerms()
	}
	tx := &Tx{Snapshot: loaded, Now: time.Now()}
	term := &model.Term{Id: rand.Text(), FirstSeq: tx.Seq(), FirstEvent: tx.NextEvent()}
	tx.Put(&model.Timeline{
		History: loaded.Head.History, Terms: append(slices.Clone(earlier[max(0, len(earlier)+1-keptTerms):]), term),
		Servers: loaded.timeline().GetServers(), Hold: loaded.Hold(),
	})

	if last := w.published.Load(); last != nil && !loaded.Follows(last.snapshot.Position()) {
		w.log.Error("the database has lost commits; going on from what it has",
			"had", last.snapshot.Head.Seq, "has", loaded.Head.Seq)
		tx.Emit(&model.Event{Type: "store.rewound", Message: ErrRewound.Error()})
	}
	batch, err := tx.batch(tx.changes())
	if err == nil {
		err = w.store.Commit(ctx, batch)
	}
	loaded.Head = batch.To
	return err
}

// TermHasEvents reports whether the newest event is of this term.
func (s *Snapshot) TermHasEvents() bool { return s.Head.EventSeq >= s.term().FirstEvent }

// Check has the state loaded again if the store lacks the last event that this term wrote. A commit would
// find that out too, but an idle writer would answer from lost commits for ever.
func (w *Writer) Check(ctx context.Context) {
	if s := w.Snapshot(); s.TermHasEvents() {
		_, _ = w.Events(ctx, s, new(s.Head.EventSeq-1)) // An outage is no reason to reload.
	}
}

// KeepChecking calls Check until ctx ends.
func (w *Writer) KeepChecking(ctx context.Context) {
	for wait.For(ctx, checkEvery) {
		w.Check(ctx)
	}
}
