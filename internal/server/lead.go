package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/belay-run/belay/internal/diego/bbs"
	"github.com/belay-run/belay/internal/platform/vitals"
	"github.com/belay-run/belay/internal/server/api"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
	"github.com/belay-run/belay/internal/server/uploads"
)

// lead loads the state and answers from it until ctx ends. Held says whether the lease still runs: after a
// freeze, a call may get here before anything has noticed that it does not.
func (s *server) lead(ctx context.Context, store database, held func() bool) error {
	writer, err := state.Open(ctx, s.key.Store(store), s.Log)
	if err != nil {
		return err
	}
	guest := bbs.NewGuest(s.Log)
	controller := control.New(writer, s.Log, control.Options{Guest: guest, GuestUnrouteDelay: s.UnrouteDelay})
	sources := uploads.New(store, s.key, writer, s.Log)
	events := newEventLog(s.Log)
	writer.Observe(events.observe)
	writer.Observe(s.counters.observe)
	if s.Metrics != nil {
		defer s.Metrics.Add(api.NewClusterMetrics(writer, controller).Collect)()
	}
	ctx, cancel := context.WithCancel(ctx)
	var parts sync.WaitGroup
	defer parts.Wait()
	defer cancel()
	parts.Go(func() { controller.Run(ctx) })
	parts.Go(func() { events.run(ctx) })
	parts.Go(func() { writer.KeepChecking(ctx) })
	parts.Go(func() { sources.KeepCollecting(ctx) })
	hold := s.newHoldWatcher(writer, guest)
	parts.Go(func() { hold.logHold(ctx, s.Log) })
	parts.Go(func() { hold.afterHold(ctx, func() { s.runACME(ctx, writer, controller) }) })
	parts.Go(func() { hold.afterHold(ctx, func() { bbs.RunCallbacks(ctx, writer, s.BBS.clientTLS(), s.Log) }) })

	authority, err := auth.EnsureAuthority(ctx, writer)
	if err != nil {
		return fmt.Errorf("make the certificate authority: %w", err)
	}
	if err := hold.review(ctx); err != nil {
		return fmt.Errorf("note where this server runs: %w", err)
	}
	parts.Go(func() { hold.keepReviewing(ctx) })
	l := &leader{ctx: ctx, adminToken: func(ctx context.Context, last string) (string, error) {
		return adminToken(ctx, writer, last)
	}}
	l.issuer, err = auth.NewIssuer(authority, s.Addresses)
	if err != nil {
		return err
	}
	whileHeld := func(handler http.Handler) leaderHandler {
		return func(w http.ResponseWriter, r *http.Request) bool {
			if !held() {
				return false
			}
			handler.ServeHTTP(w, r)
			return true
		}
	}
	diego := bbs.Handler(writer, controller, guest, s.Log)
	native := api.Handler(writer, controller, s.Log, api.Options{
		Backups:         s.backups(store, sources),
		Uploads:         sources,
		Calls:           s.calls,
		ServerReports:   s.serverReports(store, l.issuer),
		ServerAddresses: s.serverAddresses(),
	})
	l.api = whileHeld(withPeers(hold.endOnKnownMachine(native), diego, l))
	l.bbs = whileHeld(diego)
	s.counters.terms.Add(1)
	s.counters.leading.Store(writer)
	defer s.counters.leading.Store(nil)
	s.dispatcher.set(l)
	<-ctx.Done()
	return nil
}

// serverAddresses lists, for the cells' firewalls, this machine's addresses and those of the other servers.
func (s *server) serverAddresses() func() []string {
	own := vitals.Addresses()
	return func() []string {
		if others := s.others.Load(); others != nil {
			return slices.Concat(own, *others)
		}
		return own
	}
}
