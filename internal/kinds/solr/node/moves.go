package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/kinds/solr/topology"
)

// guardTimeout is how long one run of a guard waits for a move. It then ends, so that status can say what it waits
// for.
const guardTimeout = 15 * time.Second

func (m *member) moveID() string { return fmt.Sprintf("belay-%s-move-%d", m.roster.App, m.self.Index) }

// coresOnDisk lists the cores in the data folder. It works while the node is down.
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

var collectionLine = regexp.MustCompile(`(?m)^collection=([\w.-]+)\s*$`)

// checkKnown fails if the disk has data that a state says nothing of, as when that is another ZooKeeper's.
func (m *member) checkKnown(state topology.State, cores []string) error {
	for _, core := range cores {
		folder := filepath.Join(m.path(dataFolder), core)
		properties, _ := os.ReadFile(filepath.Join(folder, "core.properties")) // It may have just been deleted.
		if match := collectionLine.FindSubmatch(properties); match != nil && !state.Knows(string(match[1])) {
			return fmt.Errorf("it has data of the collection %s, which ZooKeeper does not know; "+
				"if that is not needed, delete %s on its cell", match[1], folder)
		}
	}
	return nil
}

// planMoves returns the node's replicas and where they can go. With all, it fails if any of them cannot move.
func (m *member) planMoves(ctx context.Context, node api, all bool) ([]topology.Replica, topology.Evacuation, error) {
	cores, diskErr := m.coresOnDisk()
	state, err := node.state(ctx)
	held := state.Held(m.name(), cores)
	plan := state.Evacuate(held, m.remainingNodes(m.others()))
	err = errors.Join(diskErr, err)
	if err == nil && all {
		err = cmp.Or(plan.Impossible(), m.checkKnown(state, cores))
	}
	return held, plan, err
}

// moveOff succeeds once the state shows none of the node's replicas on it. Unless all must go, those that no other
// node can take stay.
func (m *member) moveOff(ctx context.Context, all bool) error {
	node, err := m.currentAPI(ctx)
	if err != nil {
		return err
	}
	var before []topology.Replica
	for {
		tried, err := node.awaitRequest(ctx, m.moveID(), guardTimeout)
		if err != nil {
			return fmt.Errorf("moving its replicas off: %w", err)
		}
		held, plan, err := m.planMoves(ctx, node, all)
		switch {
		case err != nil:
			return err
		case len(plan.Moves) == 0:
			return node.awaitStable(ctx, guardTimeout)
		case slices.Equal(held, before):
			return fmt.Errorf("the move has ended, but Solr still lists %s on this node", topology.Names(held))
		case plan.InOneRequest && !tried:
			err = node.moveAll(ctx, m.moveID(), plan)
		default:
			before = held
			err = node.moveOne(ctx, m.moveID(), plan.Moves[0])
		}
		if err != nil {
			return err
		}
	}
}

// moveOne begins a move that may take a day.
func (a api) moveOne(ctx context.Context, id string, move topology.Move) error {
	_, err := a.collections(ctx, "MOVEREPLICA", "collection", move.Replica.Shard.Collection,
		"replica", move.Replica.Name,
		"targetNode", move.To, "waitForFinalState", "true", "timeout", "86400", "async", id)
	return err
}

// moveAll lets the cloud's placement plugin choose among the targets. If the copies take over ten minutes, Solr
// drops them and calls the request completed.
func (a api) moveAll(ctx context.Context, id string, plan topology.Evacuation) error {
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

// balance spreads the replicas over the members. It first waits for a balance that an earlier run began, which may
// have been for other nodes.
func (m *member) balance(ctx context.Context) error {
	if m.roster.Instances < 2 {
		return nil
	}
	node, err := m.currentAPI(ctx)
	if err != nil {
		return err
	}
	id := "belay-" + m.roster.App + "-balance"
	if _, err := node.awaitRequest(ctx, id, 0); err != nil {
		return err
	}
	request := replicasRequest{Nodes: m.remainingNodes(m.roster.Members), Wait: true, ID: id}
	if err := node.submit(ctx, "balance", request); err != nil {
		return err
	}
	if _, err := node.awaitRequest(ctx, id, 0); err != nil {
		return err
	}
	return node.awaitStable(ctx, 0)
}

// awaitStable waits for the elections and recoveries that follow the move of a leader. Solr calls it complete before
// that.
func (a api) awaitStable(ctx context.Context, timeout time.Duration) error {
	waiting, cancel := withOptionalTimeout(ctx, timeout)
	defer cancel()
	var err error
	unstable := poll(waiting, 200*time.Millisecond, func() error {
		var state topology.State
		state, err = a.state(ctx)
		return state.Unstable()
	})
	return cmp.Or(err, unstable)
}
