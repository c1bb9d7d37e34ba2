package transfer

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	lockName    = "lock"
	draftSuffix = ".part"
)

// metadata is the first line of a file in the cache. The content follows, so that one rename replaces both.
type metadata struct {
	// Origin is a digest of where it came from. The other fields mean nothing to another place.
	Origin       string `json:"origin"`
	ETag         string `json:"etag,omitempty"`
	LastModified string `json:"last_modified,omitempty"`
}

func (m metadata) validates() bool { return m.ETag != "" || m.LastModified != "" }

// File is a download. It stays readable if the cache drops it meanwhile.
type File struct {
	Content  *io.SectionReader
	file     *os.File
	metadata metadata
}

// Close ends the use of Content.
func (f *File) Close() error { return f.file.Close() }

// openCached returns nil if there is no such file that it can read.
func openCached(path string) *File {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	f := &File{file: file}
	line, _ := bufio.NewReader(io.LimitReader(file, 1<<20)).ReadBytes('\n')
	info, err := file.Stat()
	if err != nil || json.Unmarshal(line, &f.metadata) != nil {
		_ = file.Close()
		return nil
	}
	f.Content = io.NewSectionReader(file, int64(len(line)), info.Size()-int64(len(line)))
	_ = os.Chtimes(path, time.Time{}, time.Now()) // For evict.
	return f
}

// createDraft leaves the file without a name unless it is to be kept, so that it goes when its process does.
func createDraft(path string, m metadata, keep bool) (*File, error) {
	_ = os.Remove(path)
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if !keep {
		_ = os.Remove(path)
	}
	return &File{file: file, metadata: m}, nil
}

func (f *File) fill(content io.Reader) error {
	line, err := json.Marshal(f.metadata)
	if err != nil {
		return err
	}
	start, err := f.file.Write(append(line, '\n'))
	if err != nil {
		return err
	}
	// With the file's ReadFrom in sight, an error of the network would be worded as one of the file.
	size, err := io.Copy(struct{ io.Writer }{f.file}, content)
	f.Content = io.NewSectionReader(f.file, int64(start), size)
	return err
}

// lock lets one process at a time use a key, so that it is downloaded once. Each key locks a byte of one file.
func (c Client) lock(ctx context.Context, key string) (unlock func(), _ error) {
	file, err := os.OpenFile(filepath.Join(c.Dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	digest := sha256.Sum256([]byte(key))
	region := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(binary.BigEndian.Uint64(digest[:]) >> 2), Len: 1}
	// A call that waited for the lock could not be stopped.
	wait.Until(ctx, 100*time.Millisecond, func() bool {
		err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &region)
		return !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES)
	})
	if err != nil {
		unlock()
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("cannot lock the cell's cache: %w", err))
	}
	return unlock, nil
}

// evict removes the files that were used longest ago, until the rest fit.
func (c Client) evict() {
	// Counting a small file as this much bounds their number.
	const smallest = 256 << 10
	entries, _ := os.ReadDir(c.Dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Name() != lockName {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	room := c.MaxCache
	for _, info := range files {
		room -= max(info.Size(), smallest)
		if room < 0 {
			_ = os.Remove(filepath.Join(c.Dir, info.Name()))
		}
	}
}
