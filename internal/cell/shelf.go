package cell

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/durable"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

// outsideVolumes is to volumes what outsideHomes is to homes.
const outsideVolumes = "/var/lib/belay-volumes"

const labelSuffix, doomSuffix = ".json", ".removing"

var errNoVolume = errors.New("the volume is missing")

// shelf is the folder of a cell's volumes. A volume exists from when its label is written until it is
// marked for removal, and both steps are synced.
type shelf string

// label is what is kept beside a volume. It is zero for one that has not been made.
type label struct {
	App   string `json:"app"`
	Index int32  `json:"index"`
	// Owner is the uid:gid that it was last given to. It is empty while that changes.
	Owner string `json:"owner"`
}

func (s shelf) inside(id string) string { return filepath.Join(string(s), id) }
func (s shelf) closed(id string) string { return filepath.Join(string(s), "containers", id) }
func outsideVolume(id string) string    { return filepath.Join(outsideVolumes, id) }

func (s shelf) places(id string) []string {
	return []string{s.inside(id), s.closed(id), outsideVolume(id)}
}

// survey finds the whole volumes, and those whose removal was cut short.
func (s shelf) survey(log *slog.Logger) (labels map[string]label, doomed map[string]bool, _ error) {
	labels, doomed = map[string]label{}, map[string]bool{}
	entries, err := os.ReadDir(string(s))
	for _, entry := range entries {
		suffix := filepath.Ext(entry.Name())
		switch id := strings.TrimSuffix(entry.Name(), suffix); {
		case !safeName().MatchString(id):
		case suffix == doomSuffix:
			doomed[id] = true
			delete(labels, id) // The entries are sorted, so its label came first.
		case suffix == labelSuffix:
			var l label
			data, err := os.ReadFile(s.inside(entry.Name()))
			if err == nil {
				err = json.Unmarshal(data, &l)
			}
			if err != nil {
				log.Error("cannot read the label of a volume; it is written again when its member starts",
					"volume", id, "error", err)
				continue
			}
			labels[id] = l
		}
	}
	return labels, doomed, err
}

// find returns a volume's folder, or "" if it has none.
func (s shelf) find(id string) string {
	for _, dir := range s.places(id) {
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			return dir
		}
	}
	return ""
}

// placeFor is where a volume must be for a user to reach it. One that is outside stays there.
func (s shelf) placeFor(id string, by access) string {
	switch {
	case s.find(id) == outsideVolume(id), !by.contained && by.user.Barrier(string(s)) != "":
		return outsideVolume(id)
	case by.contained:
		return s.closed(id)
	}
	return s.inside(id)
}

// provide has a volume's folder be at its place for a user. It makes one only if it may.
func (s shelf) provide(id string, by access, mayMake bool) (string, error) {
	found, place := s.find(id), s.placeFor(id, by)
	if found == place {
		return place, nil
	}
	if found == "" && !mayMake {
		return "", errNoVolume
	}
	var err error
	switch place {
	case outsideVolume(id):
		err = errors.Join(makeDir(outsideVolumes, 0o711), durable.Sync(filepath.Dir(outsideVolumes)))
	case s.closed(id):
		err = makeDir(filepath.Dir(place), 0o700)
	}
	switch {
	case err != nil:
	case found == "":
		err = makeDir(place, 0o700)
	default:
		err = os.Rename(found, place)
		if errors.Is(err, unix.EXDEV) && by.user != nil {
			return "", fmt.Errorf("user %q may not enter %s on the way to it; "+
				"run chmod o+x on that folder, or move the volume to %s",
				by.user.Name, by.user.Barrier(string(s)), place)
		}
	}
	if err != nil {
		return "", err
	}
	return place, errors.Join(durable.Sync(filepath.Dir(place)), durable.Sync(string(s)),
		durable.Sync(filepath.Dir(string(s))))
}

// ready makes a volume fit for a user, and returns its new label.
func (s shelf) ready(id string, was, want label, by access, mayMake bool) (label, error) {
	dir, err := s.provide(id, by, mayMake)
	if err != nil {
		return was, err
	}
	uid, gid := ownerOf(by.user)
	want.Owner = ownerText(by.user)
	if want == was {
		return was, nil
	}
	if os.Geteuid() == 0 {
		// Should this be cut short, the last owner must not find it all still its own.
		if was.Owner != "" {
			was.Owner = ""
			err = s.writeLabel(id, was)
		}
		if err == nil {
			err = giveTree(dir, uid, gid)
		}
	}
	if err == nil {
		err = s.writeLabel(id, want)
	}
	if err != nil {
		return was, err
	}
	return want, nil
}

func (s shelf) writeLabel(id string, l label) error {
	data, err := json.Marshal(l)
	if err == nil {
		err = renameio.WriteFile(s.inside(id+labelSuffix), append(data, '\n'), 0o600, renameio.WithTempDir(string(s)))
	}
	if err != nil {
		return err
	}
	return durable.Sync(string(s))
}

// remove may be cut short and repeated.
func (s shelf) remove(id string) error {
	mark := s.inside(id + doomSuffix)
	// Unlike a new file, a rename works on a full disk.
	err := os.Rename(s.inside(id+labelSuffix), mark)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.WriteFile(mark, nil, 0o600)
	}
	if err == nil {
		err = durable.Sync(string(s))
	}
	for _, dir := range s.places(id) {
		if _, absent := os.Lstat(dir); err == nil && absent == nil {
			err = errors.Join(removeTree(dir+seedSuffix), removeTree(dir), durable.Sync(filepath.Dir(dir)))
		}
	}
	if err != nil {
		return err
	}
	return os.Remove(mark)
}

// ownerOf takes a nil user for the cell's own.
func ownerOf(user *process.User) (uid, gid int) {
	if user == nil {
		return os.Geteuid(), os.Getegid()
	}
	return int(user.UID), int(user.GID)
}

// giveTree follows no link out of the folder.
func giveTree(dir string, uid, gid int) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return giveBelow(root, ".", uid, gid)
}

// giveBelow does without fs.WalkDir, which refuses names that are not UTF-8.
func giveBelow(root *os.Root, name string, uid, gid int) error {
	dir, err := root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	entries, err := dir.ReadDir(0)
	if err := errors.Join(err, dir.Chown(uid, gid), dir.Close()); err != nil {
		return err
	}
	for _, entry := range entries {
		if below := filepath.Join(name, entry.Name()); entry.IsDir() {
			err = giveBelow(root, below, uid, gid)
		} else {
			err = root.Lchown(below, uid, gid)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
