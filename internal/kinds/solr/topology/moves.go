package topology

import (
	"cmp"
	"fmt"
	"slices"
)

// Move is a replica and a node that can take it.
type Move struct {
	Replica Replica
	To      string
}

// Evacuation is what can become of some replicas.
type Evacuation struct {
	// Targets are the nodes that can take any.
	Targets []string
	Moves   []Move
	// Stuck are those whose shards every target has already, since Solr puts no two replicas of a shard on one
	// node, and those whose shards have no active replica to copy.
	Stuck []Replica
	// Irreplaceable are those of Stuck whose shards have no other active replica.
	Irreplaceable []Replica
	// InOneRequest says that Solr can move them in one request: none is stuck, and their nodes are live.
	InOneRequest bool
}

// Evacuate finds a place for each of some replicas on the emptiest of some nodes.
func (s State) Evacuate(replicas []Replica, nodes []string) Evacuation {
	type shardOnNode struct {
		shard Shard
		node  string
	}
	e := Evacuation{Targets: slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return !s.IsLive(node) })}
	load, taken, sources := map[string]int{}, map[shardOnNode]bool{}, map[Shard]int{}
	for _, r := range s.Replicas {
		load[r.Node]++
		taken[shardOnNode{r.Shard, r.Node}] = true
		if r.isActive() {
			sources[r.Shard]++
		}
	}
	for _, r := range replicas {
		free := slices.DeleteFunc(slices.Clone(e.Targets), func(node string) bool {
			return taken[shardOnNode{r.Shard, node}]
		})
		if len(free) == 0 || sources[r.Shard] == 0 {
			e.Stuck = append(e.Stuck, r)
			if sources[r.Shard] == 0 || sources[r.Shard] == 1 && r.isActive() {
				e.Irreplaceable = append(e.Irreplaceable, r)
			}
			continue
		}
		to := slices.MinFunc(free, func(a, b string) int { return cmp.Compare(load[a], load[b]) })
		load[to]++
		taken[shardOnNode{r.Shard, to}] = true
		e.Moves = append(e.Moves, Move{r, to})
	}
	e.InOneRequest = len(e.Stuck) == 0 && !slices.ContainsFunc(replicas, func(r Replica) bool {
		return !s.IsLive(r.Node)
	})
	return e
}

// Impossible names the replicas that are stuck, or is nil.
func (e Evacuation) Impossible() error {
	switch {
	case len(e.Stuck) == 0:
		return nil
	case len(e.Targets) == 0:
		return fmt.Errorf("cannot move %s: no node that stays is live", Names(e.Stuck))
	case len(e.Irreplaceable) > 0:
		return fmt.Errorf("cannot move %s: no other node has an active replica of that shard; "+
			"keep this node, or bring the shard's replicas back", Names(e.Irreplaceable))
	default:
		return fmt.Errorf("cannot move %s: each node that stays and is live has that shard already; "+
			"keep more nodes, or remove it with DELETEREPLICA", Names(e.Stuck))
	}
}

// Names lists some replicas for people.
func Names(replicas []Replica) string {
	var names []string
	for _, r := range replicas {
		names = append(names, fmt.Sprintf("replica %s of %s", r.Name, r.Shard))
	}
	return shortList(names)
}
