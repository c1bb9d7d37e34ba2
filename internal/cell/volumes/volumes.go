// Package volumes owns the volumes of a cell's members: their folders, their owners and their removal.
//
// A volume has at most one instance at a time. One that has gone missing is never made anew, and one that an instance
// may have is never removed. Every step may be cut short and repeated.
package volumes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/files"
	"github.com/belay-run/belay/internal/cell/jsonfile"
	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/platform/wait"
)

// retryRemoval is the pause after a removal that failed.
const retryRemoval = 10 * time.Second

// Manager knows which volumes the cell has, who has them, and which are to go. Nothing that is done under
// its lock waits.
type Manager struct {
	store store
	log   *slog.Logger
	// report gets each new list of the cell's volumes. It must not wait.
	report func(*apiv1.VolumeList)
	// wake says that there may be one to remove.
	wake chan struct{}

	mu     sync.Mutex
	labels map[string]label
	// holders has the volume of each instance that has not ended. It is empty for one whose note is lost,
	// which may have any volume of its slot.
	holders map[logs.Source]string
	// unwanted are those that the server wants removed, and removing those for which that has begun.
	unwanted, removing map[string]bool
}

// Open reads which volumes a folder has. report gets each new list of them, and must not wait.
func Open(dir string, report func(*apiv1.VolumeList), log *slog.Logger) (*Manager, error) {
	v := &Manager{
		store:    store(dir),
		log:      log,
		report:   report,
		wake:     make(chan struct{}, 1),
		labels:   map[string]label{},
		holders:  map[logs.Source]string{},
		unwanted: map[string]bool{},
		removing: map[string]bool{},
	}
	if err := files.MakeDir(dir, 0o711); err != nil {
		return nil, err
	}
	return v, v.load()
}

// load finds the whole volumes, and those whose removal was cut short.
func (v *Manager) load() error {
	entries, err := os.ReadDir(string(v.store))
	for _, entry := range entries {
		suffix := filepath.Ext(entry.Name())
		switch id := strings.TrimSuffix(entry.Name(), suffix); {
		case !files.SafeName(id):
		case suffix == removingSuffix:
			v.removing[id] = true
			delete(v.labels, id) // The entries are sorted, so its label came first.
		case suffix == labelSuffix:
			var l label
			if err := jsonfile.Read(v.store.inside(entry.Name()), &l); err != nil {
				v.log.Error("cannot read the label of a volume; it is written again when its member starts",
					"volume", id, "error", err)
				continue
			}
			v.labels[id] = l
		}
	}
	return err
}

// Path is where an instance with this access has a volume, once it has acquired it.
func (v *Manager) Path(id string, by files.Access) string { return v.store.placeFor(id, by) }

// Acquire gives a member its volume until Free, and makes the volume if it is new.
func (v *Manager) Acquire(source logs.Source, m *apiv1.Membership, by files.Access) error {
	id := m.GetVolume()
	if !files.SafeName(id) {
		return errors.New("this cell cannot read the ID of its volume; upgrade the cell")
	}
	l, err := v.claim(source, id)
	if err != nil {
		return err
	}
	isNew := !m.GetVolumeMade() && l == label{}
	l, err = v.store.prepare(id, l, label{App: source.App, Index: source.Index}, by, isNew)
	if l != (label{}) {
		v.setLabel(id, l)
	}
	if err != nil {
		return fmt.Errorf("cannot prepare its volume %s: %w", id, err)
	}
	return nil
}

// announce reports the list of volumes. It needs mu.
func (v *Manager) announce() {
	list := new(apiv1.VolumeList)
	for _, id := range slices.Sorted(maps.Keys(v.labels)) {
		list.Volumes = append(list.Volumes, &apiv1.VolumeReport{
			Id:    id,
			App:   v.labels[id].App,
			Index: v.labels[id].Index,
		})
	}
	v.report(list)
}

// holder names an instance that may have a volume of a slot. It needs mu.
func (v *Manager) holder(id, app string, index int32) string {
	for source, held := range v.holders {
		if held == id || held == "" && source.App == app && source.Index == index {
			return source.Instance
		}
	}
	return ""
}

// Hold notes the volume of an adopted instance. The ID is empty if that is not known.
func (v *Manager) Hold(source logs.Source, id string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.holders[source] = id
}

// Free lets others have the volume of an instance that has ended.
func (v *Manager) Free(source logs.Source) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, held := v.holders[source]; held {
		delete(v.holders, source)
		wait.Poke(v.wake)
	}
}

// claim gives a volume to an instance until it is freed, unless another may have it.
func (v *Manager) claim(source logs.Source, id string) (label, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch holder := v.holder(id, source.App, source.Index); {
	case holder != "":
		return label{}, fmt.Errorf("instance %s may still have its volume %s; "+
			"if `belay ps` lists that as unknown, `belay prune` stops it", holder, id)
	case v.removing[id]:
		return label{}, ErrMissing
	}
	v.holders[source] = id
	return v.labels[id], nil
}

func (v *Manager) setLabel(id string, l label) {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, listed := v.labels[id]
	v.labels[id] = l
	if !listed {
		v.announce()
	}
}

// Follow takes in the server's orders to remove volumes. It never waits.
func (v *Manager) Follow(message *apiv1.WatchCellResponse) {
	if !message.GetComplete() && len(message.GetRemoveVolumes()) == 0 {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if message.GetComplete() {
		clear(v.unwanted) // An order that the store has lost no longer counts.
	}
	for _, id := range message.GetRemoveVolumes() {
		if files.SafeName(id) {
			v.unwanted[id] = true
		}
	}
	v.announce()
	wait.Poke(v.wake)
}

// beginRemovals returns the volumes to remove now, which nobody can claim from then on.
func (v *Manager) beginRemovals() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	for id := range v.unwanted {
		if l := v.labels[id]; v.holder(id, l.App, l.Index) == "" {
			v.removing[id] = true
			delete(v.unwanted, id)
		}
	}
	return slices.Sorted(maps.Keys(v.removing))
}

func (v *Manager) removed(id string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.removing, id)
	delete(v.labels, id)
	v.announce()
}

// RemoveUnwanted runs until ctx ends. It begins with the removals that an earlier agent left unfinished.
func (v *Manager) RemoveUnwanted(ctx context.Context) {
	for ctx.Err() == nil {
		var again <-chan time.Time
		for _, id := range v.beginRemovals() {
			if err := v.store.remove(id); err != nil {
				v.log.Error("cannot remove a volume; trying again", "volume", id, "error", err)
				again = time.After(retryRemoval)
				continue
			}
			v.log.Info("removed a volume", "volume", id)
			v.removed(id)
		}
		select {
		case <-v.wake:
		case <-again:
		case <-ctx.Done():
		}
	}
}

// Owner is the uid:gid of the process that last had a volume, or is empty. It is empty for a container's
// volume, whose users are not the machine's.
func (v *Manager) Owner(id string) string {
	dir := v.store.find(id)
	if dir == "" || dir == v.store.forContainer(id) {
		return ""
	}
	v.mu.Lock()
	l, labelled := v.labels[id]
	v.mu.Unlock()
	if l.Owner != "" {
		return l.Owner
	}
	// An empty folder with no label is one whose making was cut short.
	if entries, _ := os.ReadDir(dir); !labelled && len(entries) == 0 {
		return ""
	}
	var stat syscall.Stat_t
	if syscall.Stat(dir, &stat) != nil {
		return ""
	}
	return fmt.Sprintf("%d:%d", stat.Uid, stat.Gid)
}

// OwnerOf is a user in the form that Owner returns. A nil user is the cell's own.
func OwnerOf(user *process.User) string {
	uid, gid := user.IDs()
	return fmt.Sprintf("%d:%d", uid, gid)
}
