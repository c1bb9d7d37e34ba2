package node

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"time"
)

// ready first passes once all of the node's replicas are active. After that a recovery does not unroute it, since
// Solr then sends requests to other replicas itself.
func (m *member) ready(ctx context.Context) error {
	if err := m.checkNotWaiting(); err != nil {
		return err
	}
	node := m.api(m.self)
	err := node.health(ctx)
	if _, statErr := os.Stat(m.path(wasReadyFile)); statErr == nil {
		return m.stillServes(ctx, err)
	}
	if _, answered := errors.AsType[*statusError](err); answered {
		return err
	} else if err != nil {
		return errors.New("Solr does not answer yet") //nolint:staticcheck // It is a name.
	}
	// Solr's own list leaves out the cores that are still loading. One that failed to will never be active.
	cores, diskErr := m.coresOnDisk()
	failed, err := node.failedCores(ctx)
	if err := cmp.Or(diskErr, err); err != nil {
		return err
	}
	cores = slices.DeleteFunc(cores, func(core string) bool { return slices.Contains(failed, core) })
	state, err := node.state(ctx)
	if err != nil {
		return err
	}
	if err := state.CheckRecovered(m.name(), cores); err != nil {
		return err
	}
	return os.WriteFile(m.path(wasReadyFile), nil, 0o600)
}

// stillServes ignores a failed health check unless some peer is healthy. Without ZooKeeper every node
// still answers queries, and one that counted as broken would be restarted without its guard.
func (m *member) stillServes(ctx context.Context, health error) error {
	failure, answered := errors.AsType[*statusError](health)
	if !answered {
		return health
	}
	if failure.status == http.StatusUnauthorized || failure.status == http.StatusForbidden {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if _, better := m.healthyPeer(ctx); better {
		return health
	}
	return nil
}
