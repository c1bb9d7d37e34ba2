package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// Stamp is what every entry gets in place of what the archive says.
type Stamp struct {
	Time time.Time
	// UID and GID are -1 for this process's own.
	UID, GID int
}

// Fill unpacks an archive into an empty folder, which nobody else can enter meanwhile, and gives that its owner last.
// It reads the archive once, so unlike Unpack it may leave some of it behind when it fails. It still writes
// nothing outside the folder: links are made only when all else is there, and are known to stay inside.
func Fill(ctx context.Context, archive *io.SectionReader, dir string, limits Limits, stamp Stamp) error {
	// Its owner may be another app's user too. So it is closed first, and only then looked into.
	if stamp.UID >= 0 {
		//nolint:gosec // It is a folder.
		err := cmp.Or(os.Lchown(dir, os.Geteuid(), os.Getegid()), os.Chmod(dir, 0o700))
		if err != nil {
			return err
		}
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return cmp.Or(err, fmt.Errorf("%s is not empty", dir))
	}
	f := filler{layout: newLayout(limits), dir: dir, stamp: stamp, buffer: make([]byte, 256<<10)}
	if err := read(ctx, archive, limits, f.write); err != nil {
		return err
	}
	if err := f.checkLinks(); err != nil {
		return err
	}
	for _, l := range f.links {
		if at := path.Join(dir, l.name); f.nodes[l.name].kind == symlink {
			err := cmp.Or(removeIfExists(at), os.Symlink(l.target, at), os.Lchown(at, stamp.UID, stamp.GID))
			if err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Backward(f.sorted()) {
		if at, n := path.Join(dir, name), f.nodes[name]; n.kind == folder && name != "." {
			if err := cmp.Or(os.MkdirAll(at, 0o700), os.Chmod(at, n.mode|0o700), f.applyStamp(at)); err != nil {
				return err
			}
		}
	}
	return f.applyStamp(dir)
}

type filler struct {
	*layout
	dir    string
	stamp  Stamp
	buffer []byte
}

func (f filler) write(e entry) error {
	content := e.content
	e.content = strings.NewReader("")
	_, again := f.nodes[path.Clean(e.name)]
	if err := f.add(e); err != nil {
		return err
	}
	at := path.Join(f.dir, e.name)
	if e.kind == folder {
		return os.MkdirAll(at, 0o700)
	}
	if err := os.MkdirAll(path.Dir(at), 0o700); err != nil || e.kind == symlink {
		return err
	}
	if again {
		if err := removeIfExists(at); err != nil {
			return err
		}
	}
	if e.kind == hardLink {
		return os.Link(path.Join(f.dir, e.target), at)
	}
	file, err := os.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// A file by itself would bring a new buffer for each copy.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, f.buffer)
	return cmp.Or(err, file.Chmod(e.mode), file.Close(), f.applyStamp(at))
}

func (f filler) applyStamp(at string) error {
	if err := os.Chtimes(at, f.stamp.Time, f.stamp.Time); err != nil || f.stamp.UID < 0 {
		return err
	}
	return os.Lchown(at, f.stamp.UID, f.stamp.GID)
}

// removeIfExists makes room for a later entry of the same name.
func removeIfExists(at string) error {
	if err := os.Remove(at); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
