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
	// Stuck are those whose shards every target has already. Solr puts no two replicas of a shard on one node.
	Stuck []Replica
}

// Evacuate finds a place for each of some replicas on the emptiest of some nodes.
func (s State) Evacuate(replicas []Replica, nodes []string) Evacuation {
	type seat struct {
		shard Shard
		node  string
	}
	e := Evacuation{Targets: slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return !s.IsLive(node) })}
	load, taken := map[string]int{}, map[seat]bool{}
	for _, r := range s.Replicas {
		load[r.Node]++
		taken[seat{r.Shard, r.Node}] = true
	}
	for _, r := range replicas {
		free := slices.DeleteFunc(slices.Clone(e.Targets), func(node string) bool { return taken[seat{r.Shard, node}] })
		if len(free) == 0 {
			e.Stuck = append(e.Stuck, r)
			continue
		}
		to := slices.MinFunc(free, func(a, b string) int { return cmp.Compare(load[a], load[b]) })
		load[to]++
		taken[seat{r.Shard, to}] = true
		e.Moves = append(e.Moves, Move{r, to})
	}
	return e
}

// Impossible names the replicas that are stuck, or is nil.
func (e Evacuation) Impossible() error {
	if len(e.Stuck) == 0 {
		return nil
	}
	why := "each node that stays and is live has that shard already"
	if len(e.Targets) == 0 {
		why = "no node that stays is live"
	}
	return fmt.Errorf("cannot move %s: %s; keep more nodes, or remove it with DELETEREPLICA", Names(e.Stuck), why)
}

// Names lists some replicas for people.
func Names(replicas []Replica) string {
	var names []string
	for _, r := range replicas {
		names = append(names, fmt.Sprintf("replica %s of %s", r.Name, r.Shard))
	}
	return some(names)
}
