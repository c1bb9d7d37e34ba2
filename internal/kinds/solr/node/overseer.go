package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/belay-run/belay/internal/kinds/solr/topology"
)

// When Solr 10.0 reconnects to ZooKeeper, an overseer leaves the election but may keep its record as the winner
// (SOLR-18298). The next in line tries again by recursion until that ends its thread, and nothing in the cloud
// changes state until both nodes restart.

const overseerRecord, overseerElection = "/overseer_elect/leader", "/overseer_elect/election"

// watchOverseer repairs this node's part in that, until ctx ends.
func (m *member) watchOverseer(ctx context.Context, servers []string) {
	conn, _, err := connect(servers)
	if err != nil {
		fmt.Fprintln(os.Stderr, "Cannot watch the overseer's election:", err)
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	var before topology.Election
	var hasOverseer bool // A cloud may be set to do without one.
	repeat(ctx, 2*time.Second, func() {
		now, err := readElection(conn)
		if err != nil {
			return
		}
		// What is seen only once may be the middle of an orderly handover. A step that fails is taken at the next turn.
		switch name := m.name(); {
		case now.Winner == before.Winner && now.Blocks(name) && before.Blocks(name):
			if conn.Delete(znode(overseerRecord), -1) == nil {
				fmt.Fprintln(os.Stderr, "Removed this node's record as the overseer, since it has left that election.")
			}
		case hasOverseer && slices.Equal(now.Candidates, before.Candidates) && now.Awaits(name) && before.Awaits(name):
			if m.api(m.self).rejoinElection(ctx) == nil {
				fmt.Fprintln(os.Stderr, "Had this node join the overseer's election again, since that had no winner.")
			}
		}
		before = now
		hasOverseer = hasOverseer || now.Winner != ""
	})
}

func readElection(conn *zk.Conn) (e topology.Election, _ error) {
	var record struct {
		ID string `json:"id"`
	}
	text, _, err := conn.Get(znode(overseerRecord))
	if err == nil {
		err = json.Unmarshal(text, &record)
	}
	if err != nil && !errors.Is(err, zk.ErrNoNode) {
		return e, err
	}
	e.Winner = record.ID
	e.Candidates, _, err = conn.Children(znode(overseerElection))
	slices.Sort(e.Candidates)
	return e, err
}

// rejoinElection leaves a node alone that is booting or has left the live ones. An empty ID matches any of its own.
func (a api) rejoinElection(ctx context.Context) error {
	err := a.health(ctx)
	if err == nil {
		_, err = a.call(ctx, "the request to join the election",
			"/solr/admin/cores?action=OVERSEEROP&op=rejoin&electionNode=", nil)
	}
	return err
}
