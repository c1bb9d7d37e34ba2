package server

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/internal/platform/wait"
	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	// leaseTerm is how long after a leader's last renewal another may take over.
	leaseTerm = 6 * time.Second
	// leaseMargin is how much sooner than that a leader steps down by itself. Commits do not rest on it:
	// the epoch fences them.
	leaseMargin = time.Second
	renewEvery  = time.Second
	// pollEvery is how soon a follower notices a free lease.
	pollEvery = 250 * time.Millisecond
	// electionTimeout is how long a call waits for there to be a leader.
	electionTimeout = leaseTerm + time.Second
	// maxWriteFailures is how many writes in a row may fail, while the lease is renewed, before a leader resigns.
	maxWriteFailures = 3
	// resignPause is how long it then leaves the lease to the others.
	resignPause = 4 * pollEvery
)

// role is what a server does for as long as one leader lasts: it leads, follows, or with none waits.
type role struct {
	leader sqlstore.Leader
	ctx    context.Context
	end    context.CancelFunc
	done   sync.WaitGroup
	// heldUntil is when this server must step down, if it leads. The timer stepDown makes it do so.
	heldUntil atomic.Pointer[time.Time]
	stepDown  *time.Timer
	// failures counts a leader's writes that have failed since the last that did not.
	failures atomic.Int32
}

// runElections campaigns until ctx ends, and leads or follows as the lease says.
func (s *server) runElections(ctx context.Context, store *sqlstore.Postgres) {
	var roles sync.WaitGroup
	var current *role
	for outage := false; ctx.Err() == nil; {
		requestedAt := time.Now()
		attempt, cancel := context.WithTimeout(ctx, leaseTerm-leaseMargin)
		leader, err := store.Campaign(attempt, s.Addresses[0], leaseTerm)
		cancel()
		if err != nil && !outage && ctx.Err() == nil {
			s.Log.Error("cannot reach the database; instances and routers carry on, but nothing can change",
				"error", err)
		}
		if err == nil && outage {
			s.Log.Info("the database is back")
		}
		outage = err != nil

		pause := pollEvery
		switch {
		case outage && current != nil:
			current.failures.Store(0) // No other server would have done better.
		case outage:
		case leader.Self && current != nil && current.failures.Load() >= maxWriteFailures:
			s.Log.Error("this server cannot write to the database, so it resigns")
			current.end()
			current.failures.Store(0)
			resign(ctx, store)
			pause = resignPause
		default:
			if current == nil || current.leader != leader || current.ctx.Err() != nil {
				current = s.takeRole(ctx, &roles, store, current, leader, requestedAt)
			}
			current.renewed(requestedAt)
			if leader.Self {
				pause = renewEvery
			}
		}
		wait.For(ctx, pause)
	}

	roles.Wait()
	resign(ctx, store)
}

func resign(ctx context.Context, store *sqlstore.Postgres) {
	resigning, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseMargin)
	defer cancel()
	_ = store.Resign(resigning) // Otherwise the lease runs out.
}

// takeRole ends the last role, and begins the next once that has stopped. Neither holds up the renewals.
func (s *server) takeRole(
	ctx context.Context,
	roles *sync.WaitGroup,
	store *sqlstore.Postgres,
	last *role,
	leader sqlstore.Leader,
	requestedAt time.Time,
) *role {
	r := &role{leader: leader}
	r.ctx, r.end = context.WithCancel(ctx)
	if leader.Self {
		r.stepDown = time.AfterFunc(leaseTerm, r.end)
		r.renewed(requestedAt)
	}
	if last != nil {
		last.end()
	}
	r.done.Add(1)
	roles.Go(func() {
		defer r.done.Done()
		defer r.end() // If it failed, the next campaign begins it again.
		if last != nil {
			last.done.Wait()
		}
		var err error
		switch {
		case leader.Self:
			s.Log.Info("this server leads")
			err = s.lead(r.ctx, leaderStore{store, s, r}, r.held)
			if err != nil && r.ctx.Err() == nil {
				r.failures.Store(maxWriteFailures)
			}
			if ctx.Err() == nil {
				s.Log.Warn("this server no longer leads")
			}
		case leader.ID != "":
			s.Log.Info("this server follows", "leader", leader.Address)
			err = s.follow(r.ctx, store, leader.Address)
		default:
			<-r.ctx.Done()
		}
		if err != nil && r.ctx.Err() == nil {
			s.Log.Warn("cannot take up this server's part; trying again", "error", err)
			s.leaveIfRekeyed(r.ctx, store)
		}
	})
	return r
}

// leaderStore is the database as a leader uses it. It counts the writes that fail.
type leaderStore struct {
	*sqlstore.Postgres
	server *server
	role   *role
}

func (l leaderStore) Take(ctx context.Context, each func(state.Row) error) (head state.Head, _ error) {
	// It may have been emptied while this server ran.
	err := checkDatabaseNotLost(ctx, l.server.Dir, l.Postgres)
	if err == nil {
		head, err = l.Postgres.Take(ctx, each)
	}
	if err != nil {
		l.role.failures.Add(1)
	}
	return head, err
}

func (l leaderStore) Commit(ctx context.Context, batch state.Batch) error {
	err := l.Postgres.Commit(ctx, batch)
	if err != nil {
		l.role.failures.Add(1)
	} else {
		l.role.failures.Store(0)
	}
	return err
}

// leaveIfRekeyed ends a server that slept through a restore of another cluster's backup. It could never lead,
// and would keep the lease from those that can.
func (s *server) leaveIfRekeyed(ctx context.Context, store seal.KeyStore) {
	if id, err := store.KeyID(ctx); err == nil && id != "" && id != s.key.ID() {
		s.fail(fmt.Errorf("the database has been replaced, and is no longer encrypted with this server's key %s; "+
			"start it again with the new --key-file", s.key.ID()))
	}
}

// renewed counts a leader's term from its request, which is no later than when the database granted it.
func (r *role) renewed(requestedAt time.Time) {
	if r.stepDown != nil {
		until := requestedAt.Add(leaseTerm - leaseMargin)
		r.heldUntil.Store(&until)
		r.stepDown.Reset(time.Until(until))
	}
}

func (r *role) held() bool { return time.Now().Before(*r.heldUntil.Load()) }
