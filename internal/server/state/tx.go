package state

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

// Change is what became of one record. Before is nil for a new record, and After for a deleted one.
type Change struct {
	Key
	Before, After proto.Message
	// Actor is who made a write in the journal, or nil for belay itself.
	Actor *model.Actor
}

// Records returns both sides of a change to a record of type R. A side that is absent, or of another
// type, is nil.
func Records[R proto.Message](c Change) (before, after R) {
	before, _ = c.Before.(R)
	after, _ = c.After.(R)
	return before, after
}

// Tx is the commit being built. Its reads see its own writes. Collect a list before writing to its kind.
type Tx struct {
	*Snapshot
	// Now is the time of the whole commit. It has a monotonic reading.
	Now time.Time
	// ClockStep is how far the clock has been set since the last commit, if it has.
	ClockStep time.Duration

	journal []Change
	events  []*model.Event
	// actor is set while a command runs on someone's behalf.
	actor *model.Actor
}

type attributionKey struct{}

type attribution struct {
	actor *model.Actor
	admit Command
}

// OnBehalfOf makes the commands that are run with the returned context an actor's: their events and the
// operations that they begin name it. Admit runs before each, in the same commit, and may refuse it.
func OnBehalfOf(ctx context.Context, actor *model.Actor, admit Command) context.Context {
	return context.WithValue(ctx, attributionKey{}, attribution{actor, admit})
}

// withAttribution wraps a command in what OnBehalfOf has put in its context.
func withAttribution(ctx context.Context, command Command) Command {
	b, ok := ctx.Value(attributionKey{}).(attribution)
	if !ok {
		return command
	}
	return func(tx *Tx) error {
		if err := b.admit(tx); err != nil {
			return err
		}
		tx.actor = b.actor
		defer func() { tx.actor = nil }()
		return command(tx)
	}
}

// Actor is on whose behalf the command runs, or nil.
func (tx *Tx) Actor() *model.Actor { return tx.actor }

// Seq is the number that this commit will have.
func (tx *Tx) Seq() uint64 { return tx.Head.Seq + 1 }

// NextEvent is the number that the next event will have.
func (tx *Tx) NextEvent() uint64 { return tx.Head.EventSeq + uint64(len(tx.events)) + 1 }

// Put stores a record, which must not change afterwards. One that equals the stored one writes nothing.
func (tx *Tx) Put(record proto.Message) { tx.write(keyOf(record), record) }

// Delete removes the record that has this one's key.
func (tx *Tx) Delete(record proto.Message) { tx.write(keyOf(record), nil) }

func (tx *Tx) write(key Key, record proto.Message) {
	before, _ := tx.tables[key.Kind].Get(key.Name)
	if equal(key.Kind, before, record) {
		return
	}
	if op, ok := record.(*model.Operation); ok && before == nil && tx.actor != nil {
		op.Actor = tx.actor
	}
	tx.set(key, record)
	tx.journal = append(tx.journal, Change{key, before, record, tx.actor})
}

// Emit gives an event its number, its time and the command's actor, and appends it to the log.
func (tx *Tx) Emit(event *model.Event) {
	event.Seq = tx.NextEvent()
	event.Time = timestamppb.New(tx.Now)
	if tx.actor != nil {
		event.Actor = tx.actor
	}
	tx.events = append(tx.events, event)
}

// Journal lists every write so far, in order.
func (tx *Tx) Journal() []Change { return tx.journal }

// Try runs a command and takes its writes and events back if it fails, or if keep is false.
func (tx *Tx) Try(keep bool, command Command) (err error) {
	writes, events := len(tx.journal), len(tx.events)
	defer func() {
		// One bad request must not take the cluster's only writer down.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a bug in belay stopped this change: %v\n%s", cause, debug.Stack())
		}
		if err == nil && keep {
			return
		}
		for _, change := range slices.Backward(tx.journal[writes:]) {
			tx.set(change.Key, change.Before)
		}
		tx.journal, tx.events = tx.journal[:writes], tx.events[:events]
	}()
	return command(tx)
}

// changes folds the journal into one change for each record that ends up different.
func (tx *Tx) changes() []Change {
	changes := make([]Change, 0, len(tx.journal))
	at := make(map[Key]int, len(tx.journal))
	// Each write made a difference, so only a later one can have undone it.
	rewritten := map[Key]bool{}
	for _, change := range tx.journal {
		if i, seen := at[change.Key]; seen {
			changes[i].After = change.After
			rewritten[change.Key] = true
		} else {
			at[change.Key] = len(changes)
			changes = append(changes, change)
		}
	}
	return slices.DeleteFunc(changes, func(c Change) bool {
		return rewritten[c.Key] && equal(c.Kind, c.Before, c.After)
	})
}

func (tx *Tx) batch(changes []Change) (Batch, error) {
	batch := Batch{From: tx.Head, To: tx.Head, Rows: make([]Row, len(changes)), Events: make([][]byte, len(tx.events))}
	batch.To.Seq = tx.Seq()
	batch.To.EventSeq = tx.NextEvent() - 1
	batch.DropEventsThrough = max(batch.To.EventSeq, KeptEvents) - KeptEvents

	var err error
	for i, change := range changes {
		batch.Rows[i].Key = change.Key
		if change.After == nil {
			continue
		}
		batch.Rows[i].Value, err = encode(change.Kind, change.After)
		if err != nil {
			return Batch{}, fmt.Errorf("encode record %q: %w", change.Name, err)
		}
	}
	for i, event := range tx.events {
		batch.Events[i], err = proto.Marshal(event)
		if err != nil {
			return Batch{}, fmt.Errorf("encode event %s: %w", event.Type, err)
		}
	}
	return batch, nil
}
