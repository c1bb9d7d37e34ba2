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
	// holders has the volume of each instance that has not ended. It is empty for one whose state is lost,
	// which may have any volume of its slot.
	holders map[logs.Source]string
	// unwanted are those that the server wants removed, and removing those for which that has begun.
	unwanted, removing map[string]bool
}

// Open reads which volumes a folder has. report gets each new list of them, and must not wait.
func Open(dir string, report func(*apiv1.VolumeList), log *slog.Logger) (*Manager, error) {
	m := &Manager{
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
	return m, m.load()
}

// load finds the whole volumes, and those whose removal was cut short.
func (m *Manager) load() error {
	entries, err := os.ReadDir(string(m.store))
	for _, entry := range entries {
		suffix := filepath.Ext(entry.Name())
		switch id := strings.TrimSuffix(entry.Name(), suffix); {
		case !files.SafeName(id):
		case suffix == removingSuffix:
			m.removing[id] = true
			delete(m.labels, id) // The entries are sorted, so its label came first.
		case suffix == labelSuffix:
			var l label
			if err := jsonfile.Read(m.store.inside(entry.Name()), &l); err != nil {
				m.log.Error("cannot read the label of a volume; it is written again when its member starts",
					"volume", id, "error", err)
				continue
			}
			m.labels[id] = l
		}
	}
	return err
}

// Path is where an instance with this access has a volume, once it has acquired it.
func (m *Manager) Path(id string, by files.Access) string { return m.store.placeFor(id, by) }

// Acquire gives a member its volume until Free, and makes the volume if it is new.
func (m *Manager) Acquire(source logs.Source, member *apiv1.Membership, by files.Access) error {
	id := member.GetVolume()
	if !files.SafeName(id) {
		return errors.New("this cell cannot read the ID of its volume; upgrade the cell")
	}
	l, err := m.claim(source, id)
	if err != nil {
		return err
	}
	isNew := !member.GetVolumeMade() && l == label{}
	l, err = m.store.prepare(id, l, label{App: source.App, Index: source.Index}, by, isNew)
	if l != (label{}) {
		m.setLabel(id, l)
	}
	if err != nil {
		return fmt.Errorf("cannot prepare its volume %s: %w", id, err)
	}
	return nil
}

// announce reports the list of volumes. It needs mu.
func (m *Manager) announce() {
	list := new(apiv1.VolumeList)
	for _, id := range slices.Sorted(maps.Keys(m.labels)) {
		list.Volumes = append(list.Volumes, &apiv1.VolumeReport{
			Id:    id,
			App:   m.labels[id].App,
			Index: m.labels[id].Index,
		})
	}
	m.report(list)
}

// holder names an instance that may have a volume of a slot. It needs mu.
func (m *Manager) holder(id, app string, index int32) string {
	for source, held := range m.holders {
		if held == id || held == "" && source.App == app && source.Index == index {
			return source.Instance
		}
	}
	return ""
}

// Hold records the volume of an adopted instance. The ID is empty if that is not known.
func (m *Manager) Hold(source logs.Source, id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.holders[source] = id
}

// Free lets others have the volume of an instance that has ended.
func (m *Manager) Free(source logs.Source) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, held := m.holders[source]; held {
		delete(m.holders, source)
		wait.Poke(m.wake)
	}
}

// claim gives a volume to an instance until it is freed, unless another may have it.
func (m *Manager) claim(source logs.Source, id string) (label, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch holder := m.holder(id, source.App, source.Index); {
	case holder != "":
		return label{}, fmt.Errorf("instance %s may still have its volume %s; "+
			"if `belay ps` lists that as unknown, `belay prune` stops it", holder, id)
	case m.removing[id]:
		return label{}, ErrMissing
	}
	m.holders[source] = id
	return m.labels[id], nil
}

func (m *Manager) setLabel(id string, l label) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, listed := m.labels[id]
	m.labels[id] = l
	if !listed {
		m.announce()
	}
}

// Follow takes in the server's orders to remove volumes. It never waits.
func (m *Manager) Follow(message *apiv1.WatchCellResponse) {
	if !message.GetComplete() && len(message.GetRemoveVolumes()) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if message.GetComplete() {
		clear(m.unwanted) // An order that the store has lost no longer counts.
	}
	for _, id := range message.GetRemoveVolumes() {
		if files.SafeName(id) {
			m.unwanted[id] = true
		}
	}
	m.announce()
	wait.Poke(m.wake)
}

// beginRemovals returns the volumes to remove now, which nobody can claim from then on.
func (m *Manager) beginRemovals() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id := range m.unwanted {
		if l := m.labels[id]; m.holder(id, l.App, l.Index) == "" {
			m.removing[id] = true
			delete(m.unwanted, id)
		}
	}
	return slices.Sorted(maps.Keys(m.removing))
}

func (m *Manager) removed(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.removing, id)
	delete(m.labels, id)
	m.announce()
}

// RemoveUnwanted runs until ctx ends. It begins with the removals that an earlier agent left unfinished.
func (m *Manager) RemoveUnwanted(ctx context.Context) {
	for ctx.Err() == nil {
		var again <-chan time.Time
		for _, id := range m.beginRemovals() {
			if err := m.store.remove(id); err != nil {
				m.log.Error("cannot remove a volume; trying again", "volume", id, "error", err)
				again = time.After(retryRemoval)
				continue
			}
			m.log.Info("removed a volume", "volume", id)
			m.removed(id)
		}
		select {
		case <-m.wake:
		case <-again:
		case <-ctx.Done():
		}
	}
}

// Owner is the uid:gid of the process that last had a volume, or is empty. It is empty for a container's
// volume, whose users are not the machine's.
func (m *Manager) Owner(id string) string {
	dir := m.store.find(id)
	if dir == "" || dir == m.store.forContainer(id) {
		return ""
	}
	m.mu.Lock()
	l, labelled := m.labels[id]
	m.mu.Unlock()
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
