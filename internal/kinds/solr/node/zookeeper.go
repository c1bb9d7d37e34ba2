package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/solr"
	"github.com/belay-run/belay/internal/kinds/solr/topology"
)

// This file is what belay does in a cloud's ZooKeeper.

const zooKeeperTimeout = 5 * time.Second

// existingServers lists the servers of a ZooKeeper that belay does not run. It is nil for a provided ensemble.
func existingServers() []string { return serversIn(os.Getenv(solr.ServersVariable)) }

func serversIn(list string) []string {
	if list != "" {
		return zk.FormatServers(strings.Split(list, ","))
	}
	return nil
}

// servers lists the cloud's ZooKeeper servers. For a provided ensemble, address picks the form of each.
func (m *member) servers(address func(model.Peer) string) []string {
	servers := existingServers()
	if servers == nil && m.roster.Companion != nil {
		for _, p := range m.roster.Companion.Members {
			servers = append(servers, address(p))
		}
	}
	return servers
}

func (m *member) connectionString() string {
	return strings.Join(m.servers(func(p model.Peer) string { return p.Address }), ",") + os.Getenv(solr.ChrootVariable)
}

func znode(path string) string { return os.Getenv(solr.ChrootVariable) + path }

// reachableServers returns the servers that accept a connection, or why none does.
func (m *member) reachableServers(ctx context.Context, servers []string) ([]string, error) {
	if len(servers) == 0 {
		return nil, fmt.Errorf("the app %s-zookeeper has no member; apply the manifest again", m.roster.App)
	}
	errs := make(chan error, len(servers))
	found := make(chan string, len(servers))
	for _, server := range servers {
		go func() {
			conn, err := (&net.Dialer{Timeout: 2 * time.Second}).DialContext(ctx, "tcp", server)
			if err == nil {
				found <- server
				_ = conn.Close()
			}
			errs <- err
		}()
	}
	var causes, up []string
	for range servers {
		if err := <-errs; err != nil {
			causes = append(causes, networkCause(err))
		} else {
			up = append(up, <-found)
		}
	}
	if len(up) == 0 {
		slices.Sort(causes)
		return nil, fmt.Errorf("ZooKeeper at %s is unreachable: %s",
			strings.Join(servers, ","), strings.Join(slices.Compact(causes), ", "))
	}
	return up, nil
}

func connect(servers []string) (*zk.Conn, <-chan zk.Event, error) {
	return zk.Connect(servers, 2*zooKeeperTimeout, zk.WithLogger(log.New(io.Discard, "", 0)))
}

func (m *member) inZooKeeper(ctx context.Context, steps func(*zk.Conn) error) error {
	return m.inSession(ctx, m.servers(directAddress), steps)
}

// inSession runs some steps in a session with one of the servers, and ends the session if they take too long.
func (m *member) inSession(ctx context.Context, all []string, steps func(*zk.Conn) error) error {
	servers, err := m.reachableServers(ctx, all)
	if err != nil {
		return err
	}
	conn, events, err := connect(servers)
	if err != nil {
		return fmt.Errorf("cannot connect to ZooKeeper: %w", err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, zooKeeperTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, conn.Close)()
	for conn.State() != zk.StateHasSession {
		select {
		case <-events:
		case <-ctx.Done():
			return fmt.Errorf("ZooKeeper at %s gives no session; it may have no quorum", strings.Join(all, ","))
		}
	}
	return steps(conn)
}

// prepareZooKeeper makes what a node needs there before it starts.
func (m *member) prepareZooKeeper(ctx context.Context) error {
	if existingServers() == nil && m.roster.Companion != nil {
		if err := checkAllPlaced(m.roster.Companion); err != nil {
			return err
		}
	}
	return m.inZooKeeper(ctx, func(conn *zk.Conn) error {
		var path string
		for name := range strings.FieldsFuncSeq(znode(""), func(r rune) bool { return r == '/' }) {
			path += "/" + name
			// A ZooKeeper that belay may not write to can have the chroot already.
			_, err := conn.Create(path, nil, 0, zk.WorldACL(zk.PermAll))
			if err != nil && !errors.Is(err, zk.ErrNodeExists) && !errors.Is(err, zk.ErrNoAuth) {
				return fmt.Errorf("cannot create %s in ZooKeeper: %w", path, err)
			}
		}
		if m.stillRegistered(conn) {
			return errors.New("waiting for ZooKeeper to end the session of this node's last run")
		}
		// Running peers may not have the credentials yet. The hook then does it, once they all have.
		live, _, err := conn.Children(znode("/live_nodes"))
		isLive := func(p model.Peer) bool { return slices.Contains(live, topology.NodeName(p.Address)) }
		if err == nil && slices.ContainsFunc(m.others(), isLive) {
			return nil
		}
		return m.bootstrapSecurity(conn)
	})
}

// stillRegistered reports whether a run that did not stop cleanly is still registered. Solr would fail to start beside
// it.
func (m *member) stillRegistered(conn *zk.Conn) bool {
	return slices.ContainsFunc([]string{"/live_nodes/", "/node_roles/data/on/", "/node_roles/data/off/"},
		func(folder string) bool {
			exists, _, _ := conn.Exists(znode(folder + m.name())) // Without an answer, the next step fails too.
			return exists
		})
}

// checkSameZooKeeper refuses a restart into a ZooKeeper that does not know the node. There it would serve no
// collection, and its peers would wait for it without end.
func (m *member) checkSameZooKeeper(ctx context.Context) error {
	split := fmt.Errorf("it would restart into another ZooKeeper or chroot than its peers'; "+
		"go back, or copy the cloud's znodes there between `belay scale %[1]s 0` and `belay scale %[1]s %d`",
		m.roster.App, m.roster.Instances)
	switch running := os.Getenv(solr.ServersVariable); {
	case m.chroot != os.Getenv(solr.ChrootVariable):
		return split
	case m.zooKeeper == running:
		return nil
	case m.zooKeeper == "":
		return split
	case strings.Contains(m.zooKeeper, "${"): // It has its value only in the next run.
		if running == "" {
			return split
		}
		return nil
	}
	return m.inSession(ctx, serversIn(m.zooKeeper), func(conn *zk.Conn) error {
		live, _, err := conn.Exists(znode("/live_nodes/" + m.name()))
		if err == nil && !live {
			return split
		}
		return err
	})
}

func (m *member) unregister(ctx context.Context) error {
	return m.inZooKeeper(ctx, func(conn *zk.Conn) error {
		if err := conn.Delete(znode("/live_nodes/"+m.name()), -1); err != nil && !errors.Is(err, zk.ErrNoNode) {
			return fmt.Errorf("cannot take the node out of ZooKeeper's live ones: %w", err)
		}
		return nil
	})
}
