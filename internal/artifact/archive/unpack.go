// Package archive unpacks tar, gzipped tar and zip archives that are not trusted.
//
// Nothing is written outside the folder, and no link in it leads outside. Unpack reads an archive to its end
// and checks it before it writes anything, and each file appears whole, by a rename, so any number of
// processes may unpack into one folder while others run what is in it. Fill is faster, for a new folder.
package archive

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
)

// CheckTar reads a tar archive to its end, and says why Unpack would refuse it for an empty folder.
func CheckTar(ctx context.Context, stream io.Reader, limits Limits) error {
	s := newLayout(limits)
	if err := readBounded(ctx, stream, limits, s.add); err != nil {
		return err
	}
	return s.checkLinks()
}

// Unpack adds an archive's entries to a folder, which it makes if need be. All its work on files is done
// on the calling goroutine.
func Unpack(ctx context.Context, archive *io.SectionReader, dir string, limits Limits) error {
	s := newLayout(limits)
	if err := read(ctx, archive, limits, s.add); err != nil {
		return err
	}
	if err := s.checkLinks(); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil { //nolint:gosec // Steps of other users may need what is in it.
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := s.checkConflicts(root); err != nil {
		return err
	}
	for _, name := range s.sorted() {
		if n := s.nodes[name]; n.kind == folder {
			if err := makeFolder(root, name, n.mode); err != nil {
				return err
			}
		}
	}
	return read(ctx, archive, limits, func(e entry) error { return replace(root, e) })
}

// makeFolder leaves one that exists as it is. A new one is open to its owner, who may unpack there again.
func makeFolder(root *os.Root, name string, mode fs.FileMode) error {
	switch err := root.Mkdir(name, mode|0o700); {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return root.Chmod(name, mode|0o700)
}

func replace(root *os.Root, e entry) (err error) {
	name := path.Clean(e.name)
	temp := path.Join(path.Dir(name), ".belay-"+rand.Text())
	switch e.kind {
	case regular:
		err = writeFile(root, temp, e)
	case symlink:
		err = root.Symlink(e.target, temp)
	case hardLink:
		// It fails if another process replaces the target in the middle of the call.
		for range 10 {
			err = root.Link(path.Clean(e.target), temp)
			if !errors.Is(err, fs.ErrNotExist) {
				break
			}
		}
	default:
		return nil
	}
	if err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil || e.kind == hardLink { // A rename between two links to one file leaves both.
		_ = root.Remove(temp)
	}
	if cause := errors.Unwrap(err); cause != nil { // The temporary name would tell the user nothing.
		return &fs.PathError{Op: "writing", Path: path.Join(root.Name(), name), Err: cause}
	}
	return err
}

func writeFile(root *os.Root, name string, e entry) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, e.content)
	if err == nil {
		err = file.Chmod(e.mode)
	}
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	return root.Chtimes(name, e.modified, e.modified)
}
