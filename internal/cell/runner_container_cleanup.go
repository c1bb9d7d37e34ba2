package cell

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/platform/wait"
)

// This file looks after all of a cell's containers together. Its functions do nothing on a cell that has none.

const sweepEvery = 10 * time.Minute

var errNoContainers = errors.New("it has --containerd off")

// maintainContainers notices when containerd comes or goes, keeps the containers' firewall rules in place, and removes
// the containers and images that nothing uses. It runs until ctx ends.
func (a *agent) maintainContainers(ctx context.Context) {
	var swept time.Time
	followFirewalld := sync.OnceFunc(func() { a.workers.Go(func() { a.containers.FollowFirewalld(ctx, a.Log) }) })
	for every := min(sweepEvery, a.KeepImages); a.containers != nil; a.updateAbilities(ctx) {
		if a.abilities.Load().GetContainers() && time.Since(swept) >= every {
			swept = time.Now()
			a.sweepContainers(ctx, a.hasInstance)
			a.pruneImages(ctx)
		}
		if a.abilities.Load().GetContainers() {
			followFirewalld()
		}
		if restored, err := a.containers.RestoreFirewall(ctx); err != nil && ctx.Err() == nil {
			a.Log.Error("cannot check the firewall's rules for containers", "error", err)
		} else if restored {
			a.Log.Warn("put back the firewall's rules for containers, which something had removed")
		}
		if !wait.For(ctx, min(updateAbilitiesEvery, max(every, time.Second))) {
			return
		}
	}
}

func (a *agent) hasInstance(id string) bool { return a.instance(id) != nil }

// resumeDNS has this agent relay the queries of the containers that an earlier one has made.
func (a *agent) resumeDNS() {
	if a.containers == nil {
		return
	}
	if err := a.containers.ResumeDNS(); err != nil {
		a.Log.Error("a container cannot reach the machine's name server; restart its instance", "error", err)
	}
}

// unpublishOrphans frees the ports of containers that an earlier agent made and never launched. It comes before
// the join, since the server may give those ports out.
func (a *agent) unpublishOrphans(ctx context.Context) {
	if a.containers == nil {
		return
	}
	ids, err := a.containers.Published()
	for _, id := range slices.DeleteFunc(ids, a.hasInstance) {
		err = errors.Join(err, a.containers.Unpublish(ctx, id))
	}
	if err != nil {
		a.Log.Error("the ports of a container that was never started may stay taken", "error", err)
	}
}

func (a *agent) sweepContainers(ctx context.Context, inUse func(id string) bool) {
	ids, err := a.containers.List(ctx)
	for _, id := range ids {
		// An instance that has just been assigned may be about to replace what an earlier agent left under its ID.
		a.sweeping.Lock()
		if !inUse(id) {
			err = errors.Join(err, a.removeContainer(ctx, id))
		}
		a.sweeping.Unlock()
	}
	if err != nil && ctx.Err() == nil {
		a.Log.Warn("cannot remove the containers that have ended", "error", err)
	}
}

func (a *agent) removeContainer(ctx context.Context, id string) error {
	keeper.RemovePipes(string(a.folder), id)
	if err := a.containers.Unpublish(ctx, id); err != nil {
		return err
	}
	a.ports.free(id)
	return a.containers.Remove(ctx, id)
}

func (a *agent) pruneImages(ctx context.Context) {
	removed, err := a.containers.PruneImages(ctx, a.KeepImages)
	for _, name := range removed {
		a.Log.Info("removed an unused image", "image", name)
	}
	if err != nil && ctx.Err() == nil {
		a.Log.Warn("cannot remove unused images", "error", err)
	}
}
