// Package acme is the part of a leader that keeps hosts' certificates current. It orders those of `tls: auto`
// through certmagic, and gives package control the occasions to take any certificate into use or out of it.
//
// When an order is due, and what came of the last, is in the store. So a new leader carries on, and only an
// order that was under way is made again. It speaks to no CA that no flag has chosen, and writes no file.
//
// It imports control, state, keypair and model of belay's packages.
package acme

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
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
	ended chan string
	// advised is when each host's CA was last called in this term.
	advised map[string]time.Time
}

// Run works until ctx ends.
func Run(ctx context.Context, writer *state.Writer, controller *control.Controller, c Config) {
	k := &keeper{
		Config: c, writer: writer, control: controller, storage: newStorage(writer, controller),
		busy: map[string]bool{}, ended: make(chan string, mostAtOnce), advised: map[string]time.Time{},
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
			wait = min(wait, time.Until(again))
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
			if update = k.writer.Since(update.Snapshot); !concerns(update) {
				continue
			}
		case host := <-k.ended:
			delete(k.busy, host)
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
	flags, wait, now := control.OrderingAt(s, k.Account), longestWait, time.Now()
	if !flags.HTTPS {
		return wait
	}
	for host, at := range k.advised {
		if now.Sub(at) >= adviceEvery {
			delete(k.advised, host)
		}
	}
	var toAsk []*model.Certificate
	for c := range s.Certificates() {
		if k.busy[c.Host] || !control.HostTLS(s, c.Host).GetAuto() {
			continue
		}
		ordering := flags.For(c, defaultCA)
		at := control.OrderTime(c, ordering.Account)
		if !at.After(now) {
			k.call(c.Host, func() { k.order(ctx, c.Host, ordering) })
			continue
		}
		wait = min(wait, at.Sub(now))
		if c.Ca != "" && c.Ca == ordering.URL && k.advised[c.Host].IsZero() {
			toAsk = append(toAsk, c)
		}
	}
	for _, c := range toAsk {
		k.call(c.Host, func() { k.takeAdvice(ctx, c, flags.For(c, defaultCA)) })
	}
	return wait
}

// call does nothing if there is no room. The end of another call then brings it up again.
func (k *keeper) call(host string, do func()) {
	if len(k.busy) == mostAtOnce {
		return
	}
	k.busy[host], k.advised[host] = true, time.Now()
	k.calls.Go(func() {
		do()
		k.ended <- host
	})
}

// order returns once its outcome is stored, or ctx has ended.
func (k *keeper) order(ctx context.Context, host string, ordering control.Ordering) {
	pair, err := k.issue(ctx, host, ordering)
	store := func() error { return k.control.Issued(ctx, host, ordering.Account, pair) }
	switch {
	case ctx.Err() != nil:
		return
	case err != nil:
		why := explain(err, ordering.URL)
		k.Log.Warn("a certificate could not be ordered", "host", host, "error", why)
		store = func() error { return k.control.OrderFailed(ctx, host, ordering.Account, why) }
	default:
		k.Log.Info("a certificate was issued", "host", host, "expires", pair.Leaf.NotAfter)
	}
	for store() != nil && ctx.Err() == nil {
		select {
		case <-time.After(storePause):
		case <-ctx.Done():
		}
	}
}
