package state

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	// queueLength bounds the commands that wait, and so a batch. When it is full, Do waits its turn.
	queueLength = 1024
	// reloadPause is the least time between two reloads, so that a broken store is not hammered.
	reloadPause = time.Second
)

// Command reads and writes the state. If it returns an error, its writes are taken back.
type Command func(*Tx) error

// Reconciler brings about what commands imply. It is called only from the writer's goroutine.
type Reconciler interface {
	// Reset says that the state was loaded anew, so all that was derived from it is void.
	Reset()
	// Reconcile ends each batch. It returns when it wants to run again, should no command come first.
	Reconcile(*Tx) time.Time
}

// UnavailableError says that the store could not take a commit.
type UnavailableError struct {
	Cause error
	// Uncertain says that the command may have been stored all the same.
	Uncertain bool
}

func (e *UnavailableError) Error() string {
	if e.Uncertain {
		return fmt.Sprintf("the store failed, and the change may or may not have been made: %v", e.Cause)
	}
	return fmt.Sprintf("the store takes no changes just now: %v", e.Cause)
}

func (e *UnavailableError) Unwrap() error { return e.Cause }

var errStopped = errors.New("the server is stopping")

// Writer is the only one to change the state.
type Writer struct {
	store Store
	log   *slog.Logger

	queue   chan request
	stopped chan struct{}
	// rewound gets a term whose commits a reader has missed in the store.
	rewound   chan string
	published atomic.Pointer[publication]
	feeds     cellFeeds
	// overlay is the published snapshot's fork, on which the next commit is built.
	overlay   *Snapshot
	observers []func(Stored)
	clock     clock
	// lastTime is the clock's, published for readers.
	lastTime atomic.Pointer[time.Time]
}

type request struct {
	command Command
	reply   chan error
}

// Open takes the store over, loads it and begins a term. Commands wait until Run is called.
func Open(ctx context.Context, store Store, log *slog.Logger) (*Writer, error) {
	w := &Writer{
		store:   store,
		log:     log,
		queue:   make(chan request, queueLength),
		stopped: make(chan struct{}),
		rewound: make(chan string, 1),
	}
	w.clock.now = time.Now()
	w.lastTime.Store(new(w.clock.now))
	if err := w.load(ctx); err != nil {
		return nil, err
	}
	return w, nil
}

// Do runs a command, and returns once its commit is stored and published. If ctx ends first, the command
// may still run, so the caller must not read what the command writes to.
func (w *Writer) Do(ctx context.Context, command Command) error {
	r := request{withAttribution(ctx, command), make(chan error, 1)}
	select {
	case w.queue <- r:
	case <-w.stopped:
		return &UnavailableError{Cause: errStopped}
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-r.reply:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-w.stopped:
		select {
		case err := <-r.reply:
			return err
		default:
			return &UnavailableError{Cause: errStopped}
		}
	}
}

// Run writes until ctx ends. It finishes the commit that is under way.
func (w *Writer) Run(ctx context.Context, reconciler Reconciler) {
	defer close(w.stopped)
	reconciler.Reset()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		var batch []request
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case term := <-w.rewound:
			if term == w.Snapshot().Term() {
				if !w.reload(ctx, ErrRewound) {
					return
				}
				reconciler.Reset()
			}
		case r := <-w.queue:
			batch = append(batch, r)
		}
		for range len(w.queue) {
			batch = append(batch, <-w.queue)
		}

		next, err := w.step(context.WithoutCancel(ctx), batch, reconciler)
		if err != nil {
			if !w.reload(ctx, err) {
				return
			}
			reconciler.Reset()
		}
		timer.Reset(next.Sub(w.Now()))
	}
}

func (w *Writer) step(ctx context.Context, batch []request, reconciler Reconciler) (time.Time, error) {
	tx := w.begin()
	replies := make([]error, len(batch))
	for i, r := range batch {
		replies[i] = tx.Try(true, r.command)
	}
	// A bug in reconciling is treated as a failed commit, so that it does not take a router in this process down.
	var next time.Time
	err := tx.Try(true, func(tx *Tx) error {
		next = reconciler.Reconcile(tx)
		return nil
	})
	if err == nil {
		err = w.commit(ctx, tx, len(batch))
	}
	if err != nil {
		for _, r := range batch {
			r.reply <- &UnavailableError{Cause: err, Uncertain: true}
		}
		return time.Time{}, err
	}
	for i, r := range batch {
		r.reply <- replies[i]
	}
	return next, nil
}

func (w *Writer) commit(ctx context.Context, tx *Tx, commands int) error {
	changes := tx.changes()
	if len(changes) == 0 && len(tx.events) == 0 {
		return nil
	}
	batch, err := tx.batch(changes)
	if err != nil {
		return err
	}
	began := time.Now()
	err = w.store.Commit(ctx, batch)
	stored := Stored{Took: time.Since(began), Err: err, Commands: commands, Changes: changes, Events: tx.events}
	for _, observe := range w.observers {
		observe(stored)
	}
	//mutant:acknowledge-failed-commit
	if err != nil {
		return err
	}
	tx.Head = batch.To
	w.publish(tx.Snapshot, &Commit{Seq: batch.To.Seq, Changes: changes})
	return nil
}

// reload refuses commands until the store can be loaded again. It returns false if ctx ends first.
func (w *Writer) reload(ctx context.Context, cause error) bool {
	w.log.Error("the store failed; taking no changes until it is loaded again", "error", cause)
	retry := time.NewTicker(reloadPause)
	defer retry.Stop()
	for {
		select {
		case <-ctx.Done():
			return false
		case r := <-w.queue:
			r.reply <- &UnavailableError{Cause: cause}
		case <-retry.C:
			cause = w.load(ctx)
			if cause == nil {
				w.log.Info("the store is loaded again")
				return true
			}
		}
	}
}

// Ask is Do for a command that has a result.
func Ask[R any](ctx context.Context, w *Writer, command func(*Tx) (R, error)) (R, error) {
	var result R
	err := w.Do(ctx, func(tx *Tx) (err error) {
		result, err = command(tx)
		return err
	})
	if err != nil {
		var zero R
		return zero, err // The command may yet write to result.
	}
	return result, nil
}
