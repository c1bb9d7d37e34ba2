package node

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/kinds/solr/topology"
)

// leaveTimeout is for each of the two steps. Both, and Solr's own stop, fit in the default time for a stop.
const leaveTimeout = 20 * time.Second

// leave makes the other nodes stop using this one, before it is signalled.
func (m *member) leave(ctx context.Context) error {
	if err := m.readRoster(); err != nil || len(m.others()) == 0 || m.roster.Instances == 0 {
		return err
	}
	healthy := m.api(m.self).health(ctx) == nil
	if !healthy {
		return nil // It is not live, or is in no state to hand anything over.
	}
	// Replicas refuse the updates of a leader that is not live, and would be left behind with no leader to catch up
	// from.
	if err := m.handOverLeaders(ctx); err != nil {
		return err
	}
	return m.leaveLiveNodes(ctx)
}

// handOverLeaders sends the node's leaders to the back of their elections, and waits for their successors.
func (m *member) handOverLeaders(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	node := m.api(m.self)
	state, err := node.state(ctx)
	if err != nil {
		return err
	}
	leaders := state.Replaceable(m.name())
	for _, r := range leaders {
		query := url.Values{
			"action":         {"REJOINLEADERELECTION"},
			"collection":     {r.Shard.Collection},
			"shard":          {r.Shard.Name},
			"core_node_name": {r.Name},
			"core":           {r.Core},
		}
		_, err := node.call(ctx, "the request to hand a shard over", "/solr/admin/cores?"+query.Encode(), nil)
		if err != nil {
			return err
		}
	}
	return poll(ctx, 100*time.Millisecond, func() error {
		if state, err := node.state(ctx); err == nil {
			leaders = state.Unreplaced(leaders)
		}
		if len(leaders) > 0 {
			return fmt.Errorf("no leader has followed %s", topology.Names(leaders))
		}
		return nil
	})
}

// leaveLiveNodes ends the node's registration as live, and waits until its peers have seen that. Solr does so itself
// only after it has closed its port, and a request that a peer passes on in between fails.
func (m *member) leaveLiveNodes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	if err := m.unregister(ctx); err != nil {
		return err
	}
	peers := m.others()
	errs := make([]error, len(peers))
	var all sync.WaitGroup
	for i, peer := range peers {
		all.Go(func() {
			errs[i] = poll(ctx, 20*time.Millisecond, func() error {
				// A peer that does not answer forwards no requests either.
				if live, err := m.api(peer).liveNodes(ctx); err == nil && slices.Contains(live, m.name()) {
					return fmt.Errorf("node %d still takes this one for live", peer.Index)
				}
				return nil
			})
		})
	}
	all.Wait()
	return errors.Join(errs...)
}
