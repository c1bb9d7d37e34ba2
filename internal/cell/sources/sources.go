// Package sources is a cell's cache of the folders that users have uploaded, as archives.
//
// An archive is fetched once for all instances that need it, and is verified before any of them gets its files.
package sources

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/artifact/archive"
	"github.com/belay-run/belay/internal/artifact/source"
	"github.com/belay-run/belay/internal/cell/files"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
)

// Cache has a file for each archive. Its name is the digest, and its time is that of the upload.
type Cache struct {
	dir    string
	client *client.Client
	log    *slog.Logger
	// unpacking bounds the archives that are unpacked at once, since each may hold a thread.
	unpacking *semaphore.Weighted

	mu       sync.Mutex
	archives map[string]*cached
}

// cached is an archive that the cell has, or is getting.
type cached struct {
	// fetching is held by the one instance that checks or fetches it for all.
	fetching *semaphore.Weighted

	// verified says that this agent has verified the file.
	verified atomic.Bool
	// These are under the mutex.
	users int
	bytes int64
	used  time.Time
}

func newCached() *cached { return &cached{fetching: semaphore.NewWeighted(1), used: time.Now()} }

// Open takes up the archives in a folder, and removes all else from it.
func Open(dir string, server *client.Client, log *slog.Logger) (*Cache, error) {
	c := &Cache{dir: dir, client: server, log: log, unpacking: semaphore.NewWeighted(4), archives: map[string]*cached{}}
	if err := files.MakeDir(c.dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(c.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && model.IsDigest(entry.Name()) {
			c.archives[entry.Name()] = newCached()
			c.archives[entry.Name()].bytes = info.Size()
		} else if err := os.RemoveAll(c.path(entry.Name())); err != nil {
			return nil, err
		}
	}
	return c, err
}

func (c *Cache) path(digest string) string { return filepath.Join(c.dir, digest) }

// Fetch returns once the cell has an archive, which it keeps at least until done is called.
func (c *Cache) Fetch(ctx context.Context, wanted *model.Source) (done func(), _ error) {
	if err := model.ValidateSource(wanted); err != nil {
		return nil, fmt.Errorf("its source is not valid: %w", err)
	}
	c.mu.Lock()
	entry := c.archives[wanted.Digest]
	if entry == nil {
		entry = newCached()
		c.archives[wanted.Digest] = entry
	}
	entry.users++
	c.mu.Unlock()
	done = func() {
		c.mu.Lock()
		entry.users--
		entry.used = time.Now()
		c.mu.Unlock()
		c.prune(time.Now())
	}
	if err := c.ensure(ctx, entry, wanted); err != nil {
		done()
		return nil, fmt.Errorf("cannot fetch its source: %s", client.Explain(err))
	}
	return done, nil
}

func (c *Cache) ensure(ctx context.Context, entry *cached, wanted *model.Source) error {
	if err := entry.fetching.Acquire(ctx, 1); err != nil {
		return err
	}
	defer entry.fetching.Release(1)
	path := c.path(wanted.Digest)
	if _, err := os.Stat(path); err == nil && entry.verified.Load() {
		return nil
	}
	if verifyFile(ctx, path, wanted) != nil {
		warn := func(err error) {
			c.log.Warn("cannot fetch a source yet", "source", wanted.Short(), "error", client.Explain(err))
		}
		err := client.Retry(ctx, warn, func(ctx context.Context) error { return c.download(ctx, wanted) })
		if err != nil {
			return err
		}
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	entry.verified.Store(true)
	entry.bytes = info.Size()
	return nil
}

func verifyFile(ctx context.Context, path string, wanted *model.Source) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return source.Verify(ctx, file, wanted)
}

// download does not sync the file, since the next agent verifies it again.
func (c *Cache) download(ctx context.Context, wanted *model.Source) error {
	draft, err := os.CreateTemp(c.dir, "draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	var uploaded time.Time
	err = client.Follow(ctx, c.client.Sources.FetchSource, &apiv1.FetchSourceRequest{Digest: wanted.Digest},
		func(piece *apiv1.FetchSourceResponse) error {
			if piece.GetCreatedAt() != nil {
				uploaded = piece.GetCreatedAt().AsTime()
			}
			_, err := draft.Write(piece.GetData())
			return err
		})
	if err := cmp.Or(err, draft.Close()); err != nil {
		return err
	}
	if err := verifyFile(ctx, draft.Name(), wanted); err != nil {
		return err
	}
	if err := os.Chtimes(draft.Name(), uploaded, uploaded); err != nil {
		return err
	}
	return os.Rename(draft.Name(), c.path(wanted.Digest))
}

// Unpack puts a fetched archive's files in an empty folder, and gives them to user unless that is nil.
func (c *Cache) Unpack(ctx context.Context, fetched *model.Source, dir string, user *process.User) error {
	if err := c.unpacking.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.unpacking.Release(1)
	err := unpackSource(ctx, c.path(fetched.Digest), dir, user)
	if err == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.archives[fetched.Digest]; entry != nil {
		entry.verified.Store(false) // The fault may be the file's.
	}
	return fmt.Errorf("cannot unpack its source: %w", err)
}

func unpackSource(ctx context.Context, path, dir string, user *process.User) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// Web servers make validators of a file's time, so it must differ between sources and not between instances.
	stamp := archive.Stamp{Time: info.ModTime(), UID: -1, GID: -1}
	if user != nil {
		stamp.UID, stamp.GID = user.IDs()
	}
	return archive.Fill(ctx, io.NewSectionReader(file, 0, info.Size()), dir, source.Limits(), stamp)
}
