package cell

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/platform/wait"
)

// removeAgain is the pause after a removal that failed.
const removeAgain = 10 * time.Second

// volumes knows which volumes the cell has, who has them, and which are to go. Nothing that is done under
// its lock waits.
type volumes struct {
	shelf   shelf
	reports *reports
	// wake says that there may be one to remove.
	wake chan struct{}

	mu     sync.Mutex
	labels map[string]label
	// holders has the volume of each instance that has not ended. It is empty for one whose note is lost,
	// which may have any volume of its slot.
	holders map[logs.Source]string
	// The server wants the unwanted ones removed, and for the doomed ones that has begun.
	unwanted, doomed map[string]bool
}

func openVolumes(s shelf, r *reports, log *slog.Logger) (*volumes, error) {
	labels, doomed, err := s.survey(log)
	return &volumes{
		shelf: s, reports: r, wake: make(chan struct{}, 1),
		labels: labels, holders: map[logs.Source]string{}, unwanted: map[string]bool{}, doomed: doomed,
	}, err
}

// announce needs mu.
func (v *volumes) announce() {
	list := new(apiv1.VolumeList)
	for _, id := range slices.Sorted(maps.Keys(v.labels)) {
		list.Volumes = append(list.Volumes, &apiv1.VolumeReport{
			Id:    id,
			App:   v.labels[id].App,
			Index: v.labels[id].Index,
		})
	}
	v.reports.volumes.Store(list)
	wait.Poke(v.reports.wake)
}

// holder names an instance that may have a volume of a slot. It needs mu.
func (v *volumes) holder(id, app string, index int32) string {
	for source, held := range v.holders {
		if held == id || held == "" && source.App == app && source.Index == index {
			return source.Instance
		}
	}
	return ""
}

// hold notes what an adopted instance has.
func (v *volumes) hold(source logs.Source, id string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.holders[source] = id
}

func (v *volumes) release(source logs.Source) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, held := v.holders[source]; held {
		delete(v.holders, source)
		wait.Poke(v.wake)
	}
}

// claim gives a volume to an instance until it is released, unless another may have it.
func (v *volumes) claim(source logs.Source, id string) (label, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch holder := v.holder(id, source.App, source.Index); {
	case holder != "":
		return label{}, fmt.Errorf("instance %s may still have its volume %s; "+
			"if `belay ps` lists that as unknown, `belay prune` stops it", holder, id)
	case v.doomed[id]:
		return label{}, errNoVolume
	}
	v.holders[source] = id
	return v.labels[id], nil
}

// made lists a volume.
func (v *volumes) made(id string, l label) {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, listed := v.labels[id]
	v.labels[id] = l
	if !listed {
		v.announce()
	}
}

// follow takes in the server's orders to remove volumes.
func (v *volumes) follow(message *apiv1.WatchCellResponse) {
	if !message.GetComplete() && len(message.GetRemoveVolumes()) == 0 {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if message.GetComplete() {
		clear(v.unwanted) // An order that the store has lost no longer stands.
	}
	for _, id := range message.GetRemoveVolumes() {
		if safeName().MatchString(id) {
			v.unwanted[id] = true
		}
	}
	v.announce()
	wait.Poke(v.wake)
}

// doom returns the volumes to remove now, which nobody can claim from then on.
func (v *volumes) doom() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	for id := range v.unwanted {
		if l := v.labels[id]; v.holder(id, l.App, l.Index) == "" {
			v.doomed[id] = true
			delete(v.unwanted, id)
		}
	}
	return slices.Sorted(maps.Keys(v.doomed))
}

func (v *volumes) removed(id string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.doomed, id)
	delete(v.labels, id)
	v.announce()
}

// removeUnwanted runs until ctx ends. It begins with the removals that an earlier agent left unfinished.
func (v *volumes) removeUnwanted(ctx context.Context, log *slog.Logger) {
	for ctx.Err() == nil {
		var again <-chan time.Time
		for _, id := range v.doom() {
			if err := v.shelf.remove(id); err != nil {
				log.Error("cannot remove a volume; trying again", "volume", id, "error", err)
				again = time.After(removeAgain)
				continue
			}
			log.Info("removed a volume", "volume", id)
			v.removed(id)
		}
		select {
		case <-v.wake:
		case <-again:
		case <-ctx.Done():
		}
	}
}
