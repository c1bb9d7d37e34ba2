package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api"
	"github.com/belay-run/belay/internal/server/backup"
	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/state"
	"github.com/belay-run/belay/internal/server/uploads"
)

// database is a store of either kind.
type database interface {
	state.Store
	state.Blobs
	Image(ctx context.Context) (state.Image, error)
}

// backups returns the function that writes a backup. It holds the records in memory and reads the sources chunk by
// chunk, so that a slow caller keeps no transaction open.
func (s *server) backups(store database, sources *uploads.Store) api.Backups {
	return func(ctx context.Context, to io.Writer) error {
		var image state.Image
		taken := time.Now()
		chunks, done, err := sources.Hold(ctx, func() (_ []*model.Upload, err error) {
			image, err = store.Image(ctx)
			if err != nil {
				return nil, err
			}
			return backup.Uploads(s.key, image)
		})
		if err != nil {
			return fmt.Errorf("cannot read the store for a backup: %w", err)
		}
		defer done()
		image.Chunks = chunks
		return backup.Write(ctx, to, s.key, image, taken)
	}
}

// OpenBackup reads a backup file and checks all of it, with the key in a key file. The image is on hold.
func OpenBackup(ctx context.Context, path, keyPath string) (*backup.File, state.Image, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, state.Image{}, fmt.Errorf("cannot read the backup: %w", err)
	}
	defer in.Close()
	file, err := backup.Read(in)
	if err != nil {
		return nil, state.Image{}, fmt.Errorf("%s %w", path, err)
	}
	keyFile, err := seal.Find(keyPath)
	if err != nil {
		return nil, state.Image{}, err
	}
	key, err := keyFile.For("the backup", file.KeyID())
	if err != nil {
		return nil, state.Image{}, err
	}
	image, err := file.Open(ctx, key, func(offset int64) (io.ReadCloser, error) { return openAt(path, offset) })
	if err != nil {
		return nil, state.Image{}, fmt.Errorf("%s %w", path, err)
	}
	image, err = withHold(key, image)
	return file, image, err
}

func openAt(path string, offset int64) (io.ReadCloser, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file; save it as one")
	}
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if _, err := in.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	return in, nil
}

// RestoreFolder puts an image into the store of a data folder, which the caller has locked. It returns the
// store's name.
func RestoreFolder(ctx context.Context, dir string, image state.Image, replace bool) (name string, err error) {
	path := filepath.Join(dir, StoreFile)
	if _, absent := os.Lstat(path); errors.Is(absent, fs.ErrNotExist) {
		defer func() {
			if err != nil {
				_ = os.Remove(path) // It holds nothing, if it was made at all.
			}
		}()
	}
	store, err := sqlstore.OpenSQLite(ctx, path)
	if err != nil {
		return "", fmt.Errorf("%w\nIf it is beyond use, move %s* out of the folder, and restore again", err, StoreFile)
	}
	name = "the store " + path
	if err := errors.Join(restoreError(name, store.Restore(ctx, image, replace)), store.Close()); err != nil {
		return name, err
	}
	return name, os.RemoveAll(filepath.Join(dir, databaseMarker))
}

// RestoreDatabase puts an image into a PostgreSQL database, and returns its name.
func RestoreDatabase(ctx context.Context, url string, image state.Image, replace bool) (name string, err error) {
	store, err := sqlstore.OpenPostgres(ctx, url)
	if err != nil {
		return "", err
	}
	defer store.Close()
	return store.String(), restoreError(store.String(), store.Restore(ctx, image, replace))
}

func restoreError(name string, err error) error {
	advice := ""
	if _, leased := errors.AsType[*sqlstore.LeasedError](err); leased {
		advice = fmt.Sprintf("; stop all of its servers first, and give one that was killed %s to lose its lease",
			leaseTerm)
	} else if errors.Is(err, sqlstore.ErrOccupied) {
		advice = "; restore into a new one, or add --replace to discard all that it holds"
	} else if err == nil {
		return nil
	}
	return fmt.Errorf("cannot restore into %s: %w%s", name, err, advice)
}
