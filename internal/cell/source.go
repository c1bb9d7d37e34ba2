package cell

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/artifact/archive"
	"github.com/belay-run/belay/internal/artifact/source"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
)

// sources are the uploaded archives that a cell has. Each is a file that is named by its digest, and whose
// time is that of its upload.
type sources struct {
	dir    string
	client *client.Client
	log    *slog.Logger

	mu       sync.Mutex
	archives map[string]*cached
}

// cached is an archive that the cell has, or is getting.
type cached struct {
	// turn is held by the one instance that checks or fetches it for all.
	turn chan struct{}

	// These are under the mutex. Sound says that this agent has verified the file.
	sound bool
	users int
	bytes int64
	used  time.Time
}

func newCached() *cached { return &cached{turn: make(chan struct{}, 1), used: time.Now()} }

// openSources takes up what is in the cell's folder.
func openSources(f folder, c *client.Client, log *slog.Logger) (*sources, error) {
	s := &sources{dir: filepath.Join(string(f), "sources"), client: c, log: log, archives: map[string]*cached{}}
	if err := makeDir(s.dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && model.IsDigest(entry.Name()) {
			s.archives[entry.Name()] = newCached()
			s.archives[entry.Name()].bytes = info.Size()
		} else if err := os.RemoveAll(s.path(entry.Name())); err != nil {
			return nil, err
		}
	}
	return s, err
}

func (s *sources) path(digest string) string { return filepath.Join(s.dir, digest) }

// fetch returns once the cell has an archive, which it keeps at least until done is called.
func (s *sources) fetch(ctx context.Context, wanted *model.Source) (done func(), _ error) {
	if err := model.ValidateSource(wanted); err != nil {
		return nil, fmt.Errorf("its source is not valid: %w", err)
	}
	s.mu.Lock()
	c := s.archives[wanted.Digest]
	if c == nil {
		c = newCached()
		s.archives[wanted.Digest] = c
	}
	c.users++
	s.mu.Unlock()
	done = func() {
		s.mu.Lock()
		c.users, c.used = c.users-1, time.Now()
		s.mu.Unlock()
		s.trim(time.Now())
	}
	if err := s.ensure(ctx, c, wanted); err != nil {
		done()
		return nil, fmt.Errorf("cannot fetch its source: %s", client.Explain(err))
	}
	return done, nil
}

func (s *sources) ensure(ctx context.Context, c *cached, wanted *model.Source) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	s.mu.Lock()
	sound := c.sound
	s.mu.Unlock()
	path := s.path(wanted.Digest)
	if _, err := os.Stat(path); err == nil && sound {
		return nil
	}
	if verifyFile(ctx, path, wanted) != nil {
		away := func(err error) {
			s.log.Warn("cannot fetch a source yet", "source", wanted.Short(), "error", client.Explain(err))
		}
		if err := client.Retry(ctx, away,
			func(ctx context.Context) error { return s.download(ctx, wanted) }); err != nil {
			return err
		}
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.sound, c.bytes = true, info.Size()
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
func (s *sources) download(ctx context.Context, wanted *model.Source) error {
	draft, err := os.CreateTemp(s.dir, "draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	var uploaded time.Time
	err = client.Follow(ctx, s.client.Sources.FetchSource, &apiv1.FetchSourceRequest{Digest: wanted.Digest},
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
	return os.Rename(draft.Name(), s.path(wanted.Digest))
}

// unpack puts a fetched archive's files in an empty folder, and gives them to user unless that is nil.
func (s *sources) unpack(ctx context.Context, fetched *model.Source, dir string, user *process.User) error {
	err := unpackSource(ctx, s.path(fetched.Digest), dir, user)
	if err == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.archives[fetched.Digest]; c != nil {
		c.sound = false // The fault may be the file's.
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
		stamp.UID, stamp.GID = int(user.UID), int(user.GID)
	}
	return archive.Fill(ctx, io.NewSectionReader(file, 0, info.Size()), dir, source.Limits(), stamp)
}
