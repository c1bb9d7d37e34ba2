package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/belay-run/belay/internal/kinds/solr"
)

// Member is a node that belay runs. A cloud may have others.
type Member struct {
	Index int32
	Node  string
	// Due says that it has yet to restart.
	Due bool
}

// Next returns the indices of the members that may restart together now, or why none may.
func (s State) Next(members []Member, maxNodes, maxReplicas solr.Budget) ([]int32, error) {
	var due []Member
	var reasons []string
	for _, m := range members {
		if m.Due {
			due = append(due, m)
		} else if err := s.checkRejoined(m.Node); err != nil {
			reasons = append(reasons, fmt.Sprintf("node %d is not back: %v", m.Index, err))
		}
	}
	room := maxNodes.Of(len(members)) - len(reasons)
	if room > 0 {
		reasons = nil
	}

	anyNotLive := slices.ContainsFunc(members, func(m Member) bool { return !s.IsLive(m.Node) })
	var picked []int32
	shards := s.countShards()
	for _, m := range s.safestFirst(due) {
		if len(picked) >= room {
			break
		}
		err := s.checkBudget(shards, m.Node, maxReplicas)
		if m.Node == s.Overseer && s.IsLive(m.Node) && (len(due) > 1 || anyNotLive) {
			err = errors.New("the overseer goes last, once every node is live")
		}
		if err != nil {
			reasons = append(reasons, fmt.Sprintf("node %d waits: %v", m.Index, err))
			continue
		}
		picked = append(picked, m.Index)
		for _, r := range s.on(m.Node) {
			if r.isActive() {
				shards[r.Shard].unavailable++
			}
		}
	}
	if len(picked) == 0 {
		return nil, errors.New(cmp.Or(shortList(reasons), "no node is due"))
	}
	return picked, nil
}

func (s State) checkRejoined(node string) error {
	if !s.IsLive(node) {
		return errors.New("it is not live")
	}
	return checkActive(s.on(node))
}

// safestFirst puts first the members whose stop changes least.
func (s State) safestFirst(members []Member) []Member {
	weights := map[string][]int{}
	for _, m := range members {
		var stage, leaders, up int
		replicas := s.on(m.Node)
		for _, r := range replicas {
			if r.Leader {
				leaders++
			}
			if !r.isDown() {
				up++
			}
		}
		if s.IsLive(m.Node) {
			stage = 1
			if m.Node == s.Overseer {
				stage = 2
			}
		}
		weights[m.Node] = []int{stage, leaders, up, len(replicas), -int(m.Index)}
	}
	return slices.SortedFunc(slices.Values(members), func(a, b Member) int {
		return slices.Compare(weights[a.Node], weights[b.Node])
	})
}

type shardCount struct{ replicas, unavailable int }

func (s State) countShards() map[Shard]*shardCount {
	shards := map[Shard]*shardCount{}
	for _, r := range s.Replicas {
		shards[r.Shard] = cmp.Or(shards[r.Shard], new(shardCount))
		shards[r.Shard].replicas++
		if !r.isActive() {
			shards[r.Shard].unavailable++
		}
	}
	return shards
}

// MayStop says which shard would be over its budget without a node, or is nil.
func (s State) MayStop(node string, maxReplicas solr.Budget) error {
	return s.checkBudget(s.countShards(), node, maxReplicas)
}

// checkBudget lets a shard with all its replicas active always lose one node, or a node that has all its replicas could
// never restart.
func (s State) checkBudget(shards map[Shard]*shardCount, node string, budget solr.Budget) error {
	replicas, losses := s.on(node), map[Shard]int{}
	for _, r := range replicas {
		if r.isActive() {
			losses[r.Shard]++
		}
	}
	for _, r := range replicas {
		shard := shards[r.Shard]
		allowed := budget.Of(shard.replicas)
		if !r.isDown() && shard.unavailable > 0 && shard.unavailable+losses[r.Shard] > allowed {
			err := fmt.Errorf("%s may have %d of its %d replicas unavailable", r.Shard, allowed, shard.replicas)
			others := checkActive(s.where(func(other Replica) bool { return other.Shard == r.Shard }))
			if others != nil {
				return fmt.Errorf("%w, and %w", err, others)
			}
			return err
		}
	}
	return nil
}
