package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apps/solr/topology"
)

// guardPatience is how long one run of a guard waits for a move. It then ends, so that status can say what it waits for.
const guardPatience = 15 * time.Second

func (m *member) moveID() string { return fmt.Sprintf("belay-%s-move-%d", m.roster.App, m.self.Index) }

// coresOnDisk needs no running node.
func (m *member) coresOnDisk() (names []string, _ error) {
	entries, err := os.ReadDir(m.path(dataFolder))
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(m.path(dataFolder), entry.Name(), "core.properties")); err == nil {
			names = append(names, entry.Name())
		}
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

func (m *member) planMoves(ctx context.Context, node api) ([]topology.Replica, topology.Evacuation, error) {
	cores, diskErr := m.coresOnDisk()
	state, err := node.state(ctx)
	held := state.Held(m.name(), cores)
	return held, state.Evacuate(held, m.staying(m.others())), errors.Join(diskErr, err)
}

// moveOff succeeds once the state shows none of the node's replicas on it. Unless all must go, those that no other
// node can take stay.
func (m *member) moveOff(ctx context.Context, all bool) error {
	node, err := m.informed(ctx)
	if err != nil {
		return err
	}
	var before []topology.Replica
	for {
		if err := node.finish(ctx, m.moveID(), guardPatience); err != nil {
			return fmt.Errorf("moving its replicas off: %w", err)
		}
		held, plan, err := m.planMoves(ctx, node)
		switch {
		case err != nil:
			return err
		case all && len(plan.Stuck) > 0:
			return plan.Impossible()
		case len(plan.Moves) == 0:
			return node.awaitCalm(ctx, guardPatience)
		case slices.Equal(held, before):
			return fmt.Errorf("the move has ended, but Solr still lists %s on this node", topology.Names(held))
		}
		if err := node.move(ctx, m.moveID(), plan); err != nil {
			return err
		}
		before = held
	}
}

// move begins to carry a plan out. Where a whole node moves, the cloud's placement plugin chooses among the targets.
func (a api) move(ctx context.Context, id string, plan topology.Evacuation) error {
	if first := plan.Moves[0]; len(plan.Stuck) > 0 {
		_, err := a.collections(ctx, "MOVEREPLICA", "collection", first.Replica.Shard.Collection, "replica", first.Replica.Name,
			"targetNode", first.To, "waitForFinalState", "true", "async", id)
		return err
	}
	request := replicasRequest{Targets: plan.Targets, Wait: true, ID: id}
	for _, move := range plan.Moves {
		if !slices.Contains(request.Sources, move.Replica.Node) {
			request.Sources = append(request.Sources, move.Replica.Node)
		}
	}
	return a.submit(ctx, "migrate", request)
}

type replicasRequest struct {
	Sources []string `json:"sourceNodes,omitempty"`
	Targets []string `json:"targetNodes,omitempty"`
	Nodes   []string `json:"nodes,omitempty"`
	Wait    bool     `json:"waitForFinalState"`
	ID      string   `json:"async"`
}

func (a api) submit(ctx context.Context, verb string, request replicasRequest) error {
	body, err := json.Marshal(request)
	if err == nil {
		_, err = a.call(ctx, "the request to "+verb+" replicas", "/api/cluster/replicas/"+verb, body)
	}
	return err
}

// balance spreads the replicas over the members. It first sees out a balance that an earlier run began, which may
// have been for other nodes.
func (m *member) balance(ctx context.Context) error {
	if m.roster.Instances < 2 {
		return nil
	}
	node, err := m.informed(ctx)
	if err != nil {
		return err
	}
	id := balanceID(m.roster.App)
	if err := node.finish(ctx, id, 0); err != nil {
		return err
	}
	if err := node.submit(ctx, "balance", replicasRequest{Nodes: m.staying(m.roster.Members), Wait: true, ID: id}); err != nil {
		return err
	}
	if err := node.finish(ctx, id, 0); err != nil {
		return err
	}
	return node.awaitCalm(ctx, 0)
}

// awaitCalm sees out the elections and recoveries that follow the move of a leader. Solr calls it complete before that.
func (a api) awaitCalm(ctx context.Context, patience time.Duration) error {
	waiting, cancel := within(ctx, patience)
	defer cancel()
	var err error
	unrest := poll(waiting, 200*time.Millisecond, func() error {
		var state topology.State
		state, err = a.state(ctx)
		return state.Unrest()
	})
	return cmp.Or(err, unrest)
}

func balanceID(app string) string { return "belay-" + app + "-balance" }
