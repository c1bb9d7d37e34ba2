// Package acme is the part of a leader that keeps hosts' certificates current. It orders those of `tls: auto`
// through certmagic, and gives package control the occasions to take any certificate into use or out of it.
//
// When an order is due, and what came of the last, is in the store. So a new leader carries on, and only an
// order that was under way is made again. It speaks to no CA that no flag has chosen, and writes no file.
//
// It imports control, state, keypair and model of belay's packages.
package acme

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	defaultCA = certmagic.LetsEncryptProductionCA
	// mostAtOnce bounds the hosts for which a CA is being called.
	mostAtOnce = 8
	// adviceEvery is how often a CA is asked whether a certificate should be renewed early.
	adviceEvery = 6 * time.Hour
	// storePause follows a commit that failed.
	storePause = time.Second
	// longestWait allows for a clock that is set, or a machine that sleeps, which no timer notices.
	longestWait = time.Minute

	// Let's Encrypt allows an account 300 orders in 3 hours, and each failed validation has used one. They may use
	// this many in that time, which leaves the rest to orders that succeed.
	accountFailures = 200
	failureMemory   = 3 * time.Hour / accountFailures
)

// Config is what a leader needs to order.
type Config struct {
	// Account is from the server's own flags.
	Account control.Account
	// Taken is an address on which this process listens anyway. certmagic wants to answer challenges on a
	// port of its own, and opens none if it finds that one in use.
	Taken *net.TCPAddr
	Log   *slog.Logger
}

type keeper struct {
	Config
	writer  *state.Writer
	control *control.Controller
	storage *storage

	calls sync.WaitGroup
	// busy has the hosts for which a call is under way, until ended tells of it.
	busy  map[string]bool
	ended chan endedCall
	// forgotten is when the failed validations of all hosts in this term will have stopped counting.
	forgotten time.Time
	// advised is when each host's CA was last called in this term.
	advised map[string]time.Time
}

type endedCall struct {
	host              string
	failedValidations int
}

// Run works until ctx ends.
func Run(ctx context.Context, writer *state.Writer, controller *control.Controller, c Config) {
	k := &keeper{
		Config: c, writer: writer, control: controller, storage: newStorage(writer, controller),
		busy: map[string]bool{}, ended: make(chan endedCall, mostAtOnce), advised: map[string]time.Time{},
	}
	defer k.calls.Wait()
	for ctx.Err() == nil {
		update := writer.Since(nil)
		again, err := controller.TendCertificates(ctx, update.Snapshot)
		err = errors.Join(err, controller.RememberCA(ctx, update.Snapshot, c.Account))
		wait := k.callDue(ctx, update.Snapshot)
		if err != nil {
			wait = storePause // The writer has logged it.
		} else if !again.IsZero() {
			wait = min(wait, again.Sub(writer.Now()))
		}
		k.await(ctx, update, wait)
	}
}

// await returns when there may be something new to do.
func (k *keeper) await(ctx context.Context, update state.Update, longest time.Duration) {
	timer := time.NewTimer(longest)
	defer timer.Stop()
	for {
		select {
		case <-update.Outdated:
			update = k.writer.Since(update.Snapshot)
			if !concerns(update) {
				continue
			}
		case call := <-k.ended:
			delete(k.busy, call.host)
			k.noteFailures(call.failedValidations, k.writer.Now())
		case <-timer.C:
		case <-ctx.Done():
		}
		return
	}
}

func concerns(update state.Update) bool {
	for change := range update.Changes() {
		appBefore, appAfter := state.Records[*model.App](change)
		routerBefore, routerAfter := state.Records[*model.Router](change)
		public := change.Kind == state.KindRouter && !routerBefore.GetProxy() && !routerAfter.GetProxy()
		if public || change.Kind == state.KindAcmeItem || appBefore.GetTls() != nil || appAfter.GetTls() != nil {
			return true
		}
	}
	return update.Resync
}

// callDue begins the orders and the questions that are due, and says how long it is until the next.
func (k *keeper) callDue(ctx context.Context, s *state.Snapshot) time.Duration {
	flags, wait, now := control.OrderingAt(s, k.Account), longestWait, k.writer.Now()
	if !flags.HTTPS {
		return wait
	}
	for host, at := range k.advised {
		if now.Sub(at) >= adviceEvery {
			delete(k.advised, host)
		}
	}
	var toOrder, toAsk []*model.Certificate
	for c := range s.Certificates() {
		if k.busy[c.Host] || !control.HostTLS(s, c.Host).GetAuto() {
			continue
		}
		ordering := flags.For(c, defaultCA)
		until := max(control.OrderTime(c, ordering.Account, now).Sub(now), k.accountWait(c, now))
		if until <= 0 {
			toOrder = append(toOrder, c)
			continue
		}
		wait = min(wait, until)
		if c.Ca != "" && c.Ca == ordering.URL && k.advised[c.Host].IsZero() {
			toAsk = append(toAsk, c)
		}
	}
	// Hosts that keep failing must not crowd out a new one.
	slices.SortStableFunc(toOrder, func(a, b *model.Certificate) int { return cmp.Compare(a.Failures, b.Failures) })
	for _, c := range toOrder {
		k.call(c.Host, func() int { return k.order(ctx, c, flags.For(c, defaultCA)) })
	}
	for _, c := range toAsk {
		k.call(c.Host, func() int {
			k.takeAdvice(ctx, c, flags.For(c, defaultCA))
			return 0
		})
	}
	return wait
}

func (k *keeper) noteFailures(validations int, now time.Time) {
	k.forgotten = now.Add(max(k.forgotten.Sub(now), 0) + time.Duration(validations)*failureMemory)
}

// accountWait is how long the failures of all hosts keep one from ordering. The first try of a renewal never waits.
func (k *keeper) accountWait(c *model.Certificate, now time.Time) time.Duration {
	if c.Ca != "" && c.Failures == 0 {
		return 0
	}
	return max(k.forgotten.Sub(now), 0) - (accountFailures-1)*failureMemory
}

// call does nothing if there is no room. The end of another call then brings it up again.
func (k *keeper) call(host string, do func() (failedValidations int)) {
	if len(k.busy) == mostAtOnce {
		return
	}
	k.busy[host], k.advised[host] = true, time.Now()
	k.calls.Go(func() { k.ended <- endedCall{host, do()} })
}

// order returns once its outcome is stored, or ctx has ended.
func (k *keeper) order(ctx context.Context, c *model.Certificate, ordering control.Ordering) (failedValidations int) {
	host, seen := c.Host, &observer{storage: k.storage}
	pair, err := k.issue(ctx, c, ordering, seen)
	store := func() error { return k.control.Issued(ctx, host, ordering.Account, pair) }
	switch {
	case ctx.Err() != nil:
		return 0
	case err != nil:
		failed := seen.failure(err, ordering.URL)
		k.Log.Warn("a certificate could not be ordered", "host", host, "error", failed.Why)
		store = func() error { return k.control.OrderFailed(ctx, host, ordering.Account, failed) }
		failedValidations = failed.Validations
	default:
		k.Log.Info("a certificate was issued", "host", host, "expires", pair.Leaf.NotAfter)
	}
	for store() != nil && ctx.Err() == nil {
		select {
		case <-time.After(storePause):
		case <-ctx.Done():
		}
	}
	return failedValidations
}
