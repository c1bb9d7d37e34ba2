package node

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

// When Solr 10.0 reconnects to ZooKeeper, an overseer leaves the election but may keep its record as the winner
// (SOLR-18298). No other can then take over, and nothing in the cloud changes state until that node restarts.

const overseerRecord, overseerElection = "/overseer_elect/leader", "/overseer_elect/election"

// tendOverseer removes such a record of this node's, until ctx ends.
func (m *member) tendOverseer(ctx context.Context, servers []string) {
	conn, _, err := connect(servers)
	if err != nil {
		fmt.Fprintln(os.Stderr, "Cannot watch the overseer's election:", err)
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	// One that is seen only once may be in the middle of an orderly handover.
	var before string
	repeat(ctx, 2*time.Second, func() {
		stale := m.staleOverseer(conn)
		if stale != "" && stale == before && conn.Delete(znode(overseerRecord), -1) == nil {
			fmt.Fprintln(os.Stderr, "Removed this node's record as the overseer, since it has left that election.")
		}
		before = stale
	})
}

// staleOverseer returns the ID in the record, if that is this node's and is no candidate's.
func (m *member) staleOverseer(conn *zk.Conn) string {
	var record struct {
		ID string `json:"id"`
	}
	text, _, err := conn.Get(znode(overseerRecord))
	if err != nil || json.Unmarshal(text, &record) != nil || !strings.Contains(record.ID, "-"+m.name()+"-n_") {
		return ""
	}
	if candidates, _, err := conn.Children(znode(overseerElection)); err != nil || slices.Contains(candidates, record.ID) {
		return ""
	}
	return record.ID
}
