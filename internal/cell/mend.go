package cell

import (
	"bytes"
	"errors"
	"io"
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

// mender works in a folder that a member's user may change at any moment. So it follows no link out of it,
// opens nothing in a way that could wait, and writes only to files that it has just created.
type mender struct {
	root                 *os.Root
	uid, gid             int
	fileMode, folderMode fs.FileMode
	// mended lists the paths that were not as they should be.
	mended []string
}

// mend makes a member's files match a rendering, less the paths that are to go. It leaves other files alone.
func (h home) mend(r rendering, gone []string, by access) (mended []string, _ error) {
	top, err := os.OpenRoot(string(h))
	if err != nil {
		return nil, err
	}
	defer top.Close()
	m := &mender{root: top}
	m.uid, m.gid = ownerOf(by.user)
	m.fileMode, m.folderMode = by.modes()
	if err := m.folder(filepath.Base(h.files())); err != nil {
		return nil, err
	}
	if len(m.mended) > 0 {
		m.mended = []string{"."}
	}
	m.root, err = top.OpenRoot(filepath.Base(h.files()))
	if err != nil {
		return m.mended, err
	}
	defer m.root.Close()

	var errs []error
	for _, name := range gone {
		if _, absent := m.root.Lstat(name); absent == nil {
			errs = append(errs, m.remove(name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r)) {
		err := m.parents(name)
		if err == nil && !m.holds(name, r[name].Content) {
			m.mended = append(m.mended, name)
			err = m.write(name, r[name].Content)
		}
		errs = append(errs, err)
	}
	return m.mended, errors.Join(errs...)
}

func (m *mender) fits(info fs.FileInfo, mode fs.FileMode) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	// A folder may inherit this bit.
	return ok && info.Mode()&^fs.ModeSetgid == mode && int(stat.Uid) == m.uid
}

func (m *mender) parents(name string) error {
	dir := path.Dir(name)
	if dir == "." {
		return nil
	}
	if err := m.parents(dir); err != nil {
		return err
	}
	return m.folder(dir)
}

func (m *mender) folder(name string) error {
	info, err := m.root.Lstat(name)
	if err == nil && m.fits(info, fs.ModeDir|m.folderMode) {
		return nil
	}
	m.mended = append(m.mended, name)
	if err != nil || !info.IsDir() {
		if err := errors.Join(m.remove(name), m.root.Mkdir(name, 0o700)); err != nil {
			return err
		}
	}
	if os.Geteuid() != 0 {
		return m.root.Chmod(name, 0o700) // It may be too closed to open.
	}
	dir, err := m.root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return errors.Join(dir.Chown(m.uid, m.gid), dir.Chmod(m.folderMode), dir.Close())
}

func (m *mender) holds(name string, content []byte) bool {
	if info, err := m.root.Lstat(name); err != nil || !m.fits(info, m.fileMode) || info.Size() != int64(len(content)) {
		return false
	}
	found, err := readRegular(m.root, name, len(content)+1)
	return err == nil && bytes.Equal(found, content)
}

func (m *mender) write(name string, content []byte) error {
	if err := m.remove(draftName); err != nil {
		return err
	}
	draft, err := m.root.OpenFile(draftName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(content)
	err = errors.Join(err, draft.Chmod(m.fileMode), draft.Chown(m.uid, m.gid), draft.Close())
	if info, absent := m.root.Lstat(name); err == nil && absent == nil && info.IsDir() {
		err = m.remove(name)
	}
	if err == nil {
		err = m.root.Rename(draftName, name)
	}
	if err != nil {
		_ = m.root.Remove(draftName)
	}
	return err
}

func (m *mender) remove(name string) error {
	err := m.root.RemoveAll(name)
	if errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0 { // Its user is then the cell's own.
		return removeTree(filepath.Join(m.root.Name(), name))
	}
	return err
}

// readRegular reads the start of a file, and never waits for a FIFO.
func readRegular(root *os.Root, name string, limit int) ([]byte, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, fs.ErrInvalid)
	}
	return io.ReadAll(io.LimitReader(file, int64(limit)))
}
