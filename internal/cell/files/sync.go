package files

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// draftName is where a file is written before it takes its place.
const draftName = ".belay-draft"

// syncer writes only to files that it has just created, since the user may have linked any other to a file elsewhere.
type syncer struct {
	root                 *os.Root
	uid, gid             int
	fileMode, folderMode fs.FileMode
	// changed lists the paths that were not as they should be.
	changed []string
}

// Sync makes a folder that holds the files of a set, and removes the paths in gone. It leaves other files alone. It
// returns the paths that were not as they should be, with "." for the folder itself.
func Sync(dir string, set Set, gone []string, by Access) (changed []string, _ error) {
	top, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return nil, err
	}
	defer top.Close()
	s := &syncer{root: top}
	s.uid, s.gid = by.User.IDs()
	s.fileMode, s.folderMode = by.modes()
	if err := s.folder(filepath.Base(dir)); err != nil {
		return nil, err
	}
	if len(s.changed) > 0 {
		s.changed = []string{"."}
	}
	s.root, err = top.OpenRoot(filepath.Base(dir))
	if err != nil {
		return s.changed, err
	}
	defer s.root.Close()

	var errs []error
	for _, name := range gone {
		if _, absent := s.root.Lstat(name); absent == nil {
			errs = append(errs, s.remove(name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		err := s.parents(name)
		if err == nil && !s.holds(name, set[name].Content) {
			s.changed = append(s.changed, name)
			err = s.write(name, set[name].Content)
		}
		errs = append(errs, err)
	}
	return s.changed, errors.Join(errs...)
}

func (s *syncer) fits(info fs.FileInfo, mode fs.FileMode) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	// A folder may inherit this bit.
	return ok && info.Mode()&^fs.ModeSetgid == mode && int(stat.Uid) == s.uid
}

func (s *syncer) parents(name string) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%s is outside the folder", name)
	}
	dir := path.Dir(name)
	if dir == "." {
		return nil
	}
	if err := s.parents(dir); err != nil {
		return err
	}
	return s.folder(dir)
}

func (s *syncer) folder(name string) error {
	info, err := s.root.Lstat(name)
	if err == nil && s.fits(info, fs.ModeDir|s.folderMode) {
		return nil
	}
	s.changed = append(s.changed, name)
	if err != nil || !info.IsDir() {
		if err := errors.Join(s.remove(name), s.root.Mkdir(name, 0o700)); err != nil {
			return err
		}
	}
	if os.Geteuid() != 0 {
		return s.root.Chmod(name, 0o700) // It may be too closed to open.
	}
	dir, err := s.root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return errors.Join(dir.Chown(s.uid, s.gid), dir.Chmod(s.folderMode), dir.Close())
}

func (s *syncer) holds(name string, content []byte) bool {
	if info, err := s.root.Lstat(name); err != nil || !s.fits(info, s.fileMode) || info.Size() != int64(len(content)) {
		return false
	}
	found, err := ReadRegular(s.root, name, len(content)+1)
	return err == nil && bytes.Equal(found, content)
}

func (s *syncer) write(name string, content []byte) error {
	if err := s.remove(draftName); err != nil {
		return err
	}
	draft, err := s.root.OpenFile(draftName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(content)
	err = errors.Join(err, draft.Chmod(s.fileMode), draft.Chown(s.uid, s.gid), draft.Close())
	if info, absent := s.root.Lstat(name); err == nil && absent == nil && info.IsDir() {
		err = s.remove(name)
	}
	if err == nil {
		err = s.root.Rename(draftName, name)
	}
	if err != nil {
		_ = s.root.Remove(draftName)
	}
	return err
}

func (s *syncer) remove(name string) error {
	err := s.root.RemoveAll(name)
	if errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0 { // Its user is then the cell's own.
		return RemoveTree(filepath.Join(s.root.Name(), name))
	}
	return err
}
