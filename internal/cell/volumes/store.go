package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/durable"
	"github.com/belay-run/belay/internal/cell/files"
	"github.com/belay-run/belay/internal/cell/jsonfile"
)

// outsideVolumes takes the volume of a member whose user cannot enter the cell's folder.
const outsideVolumes = "/var/lib/belay-volumes"

const (
	labelSuffix    = ".json"
	removingSuffix = ".removing"
)

// ErrMissing says that a volume should exist and does not.
var ErrMissing = errors.New("the volume is missing")

// store is the folder of a cell's volumes. A volume exists from when its label is written until it is
// marked for removal, and both steps are synced.
type store string

// label is what is kept beside a volume. It is zero for one that has not been made.
type label struct {
	App   string `json:"app"`
	Index int32  `json:"index"`
	// Owner is the uid:gid that it was last given to. It is empty while that changes.
	Owner string `json:"owner"`
}

func (s store) inside(id string) string       { return filepath.Join(string(s), id) }
func (s store) forContainer(id string) string { return filepath.Join(string(s), "containers", id) }
func outsideVolume(id string) string          { return filepath.Join(outsideVolumes, id) }

func (s store) places(id string) []string {
	return []string{s.inside(id), s.forContainer(id), outsideVolume(id)}
}

// find returns a volume's folder, or "" if it has none.
func (s store) find(id string) string {
	for _, dir := range s.places(id) {
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			return dir
		}
	}
	return ""
}

// placeFor is where a volume must be for a user to reach it. One that is outside stays there.
func (s store) placeFor(id string, by files.Access) string {
	switch {
	case s.find(id) == outsideVolume(id), !by.Shared && by.User.BlockedAt(string(s)) != "":
		return outsideVolume(id)
	case by.Shared:
		return s.forContainer(id)
	}
	return s.inside(id)
}

// provide moves a volume's folder to where a user can reach it. If there is none, it makes one or fails.
func (s store) provide(id string, by files.Access, mayMake bool) (string, error) {
	found := s.find(id)
	place := s.placeFor(id, by)
	if found == place {
		return place, nil
	}
	if found == "" && !mayMake {
		return "", ErrMissing
	}
	var err error
	switch place {
	case outsideVolume(id):
		err = errors.Join(files.MakeDir(outsideVolumes, 0o711), durable.Sync(filepath.Dir(outsideVolumes)))
	case s.forContainer(id):
		err = files.MakeDir(filepath.Dir(place), 0o700)
	}
	switch {
	case err != nil:
	case found == "":
		err = files.MakeDir(place, 0o700)
	default:
		err = os.Rename(found, place)
		if errors.Is(err, unix.EXDEV) && by.User != nil {
			return "", fmt.Errorf("user %q may not enter %s on the way to it; "+
				"run chmod o+x on that folder, or move the volume to %s",
				by.User.Name, by.User.BlockedAt(string(s)), place)
		}
	}
	if err != nil {
		return "", err
	}
	return place, errors.Join(durable.Sync(filepath.Dir(place)), durable.Sync(string(s)),
		durable.Sync(filepath.Dir(string(s))))
}

// prepare puts a volume in its place, gives it to a user, and returns its new label.
func (s store) prepare(id string, was, want label, by files.Access, mayMake bool) (label, error) {
	dir, err := s.provide(id, by, mayMake)
	if err != nil {
		return was, err
	}
	want.Owner = OwnerOf(by.User)
	if want == was {
		return was, nil
	}
	if os.Geteuid() == 0 {
		// If this is cut short, the label must not say that all files still belong to the last owner.
		if was.Owner != "" {
			was.Owner = ""
			err = s.writeLabel(id, was)
		}
		if err == nil {
			err = files.ChownTree(dir, by.User)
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

func (s store) writeLabel(id string, l label) error {
	if err := jsonfile.WriteSynced(s.inside(id+labelSuffix), l); err != nil {
		return err
	}
	return durable.Sync(string(s))
}

// remove may be cut short and repeated.
func (s store) remove(id string) error {
	mark := s.inside(id + removingSuffix)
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
			err = errors.Join(files.RemoveTree(dir+seedSuffix), files.RemoveTree(dir), durable.Sync(filepath.Dir(dir)))
		}
	}
	if err != nil {
		return err
	}
	return os.Remove(mark)
}
