package api

import (
	"context"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/state"
)

// This file tells the cells' firewalls which machines the cluster has.

// firewallTimeout is how long a machine with a new address waits for a cell that does not confirm it. It is well
// within the silence after which a client leaves its stream.
const firewallTimeout = 3 * time.Second

// registerAddresses stores the addresses of a machine that begins a watch, and returns once the cells' firewalls let
// them in. Until then it gets no routes and no assignments, and so has no reason to call an instance.
func (s *service) registerAddresses(ctx context.Context, conn connect.StreamingHandlerConn, own []string) error {
	// A machine behind NAT, or with an older belay, is known only by where its call comes from.
	seen := conn.RequestHeader().Get("X-Forwarded-For") // A server that passes a call on sets it.
	if seen == "" {
		seen = hostOf(conn.Peer().Addr)
	}
	seq, err := machines.StoreAddresses(ctx, s.writer, tokenOf(ctx), slices.Concat([]string{seen}, own))
	if err == nil {
		s.firewalls.await(ctx, seq)
	}
	return err
}

// hostOf leaves out the port of an address that has one.
func hostOf(address string) string {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return address
	}
	return host
}

// withPeers adds to a message, which may be nil, what a cell's firewall must be told of an update.
func (s *service) withPeers(message *apiv1.WatchCellResponse, update state.Update) *apiv1.WatchCellResponse {
	peers := changedPeers(update)
	if len(peers) == 0 && !update.Resync {
		return message
	}
	servers := new(apiv1.AllowedMachine)
	if s.ServerAddresses != nil {
		for _, address := range s.ServerAddresses() {
			servers.Addresses = append(servers.Addresses, hostOf(address))
		}
	}
	if message == nil {
		message = &apiv1.WatchCellResponse{Position: views.Position(update.Snapshot)}
	}
	peers = append(peers, servers)
	message.Peers = peers
	return message
}

func changedPeers(update state.Update) (peers []*apiv1.AllowedMachine) {
	if update.Resync {
		for token := range update.Snapshot.Tokens() {
			if len(token.Addresses) > 0 {
				peers = append(peers, &apiv1.AllowedMachine{Id: token.Id, Addresses: token.Addresses})
			}
		}
		return peers
	}
	for change := range update.Changes() {
		if _, after := state.Records[*model.Token](change); change.ChangesAddresses() {
			peers = append(peers, &apiv1.AllowedMachine{Id: change.Name, Addresses: after.GetAddresses()})
		}
	}
	return peers
}

// firewalls knows up to which commit each cell that filters, and is watching, has let the cluster's machines in.
type firewalls struct {
	mu    sync.Mutex
	cells map[string]*firewall
}

type firewall struct {
	seq uint64
	// moved is closed, and replaced, when seq rises or the watch ends.
	moved chan struct{}
}

func (f *firewall) advance(seq uint64) {
	if seq > f.seq {
		close(f.moved)
		f.seq = seq
		f.moved = make(chan struct{})
	}
}

// add counts a cell until leave is called. Its first message has all that was stored up to seq.
func (all *firewalls) add(cell string, seq uint64) (leave func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.cells == nil {
		all.cells = map[string]*firewall{}
	}
	f := &firewall{seq: seq, moved: make(chan struct{})}
	all.cells[cell] = f
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		f.advance(math.MaxUint64)
		if all.cells[cell] == f {
			delete(all.cells, cell)
		}
	}
}

func (all *firewalls) confirm(cell string, seq uint64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if f := all.cells[cell]; f != nil {
		f.advance(seq)
	}
}

// await returns when every cell has confirmed a commit, or has had its time.
func (all *firewalls) await(ctx context.Context, seq uint64) {
	ctx, cancel := context.WithTimeout(ctx, firewallTimeout)
	defer cancel()
	for moved := all.oneBehind(seq); moved != nil; moved = all.oneBehind(seq) {
		select {
		case <-moved:
		case <-ctx.Done():
			return
		}
	}
}

func (all *firewalls) oneBehind(seq uint64) (moved <-chan struct{}) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, f := range all.cells {
		if f.seq < seq {
			return f.moved
		}
	}
	return nil
}
