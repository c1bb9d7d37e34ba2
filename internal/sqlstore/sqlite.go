// Package sqlstore keeps the state in a database: records, the event log and the head that fences
// writers. A commit is on disk when it returns. The schema is versioned, and a store from a newer belay
// is refused untouched.
//
// It implements state.Store, and knows nothing of what the records mean.
package sqlstore

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // The driver.
)

//go:embed migrations/*.sql
var migrations embed.FS

// NewerError says that a store was written by a newer belay.
type NewerError struct{ Found, Known int64 }

func (e *NewerError) Error() string {
	return fmt.Sprintf("it is in format %d, from a newer belay, and this one reads up to format %d; run the newer belay",
		e.Found, e.Known)
}

// OpenSQLite opens the database in a file, creating it if need be, and migrates it.
func OpenSQLite(ctx context.Context, path string) (*Store, error) {
	store, err := openSQLite(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("the store %s: %w", path, err)
	}
	return store, nil
}

func openSQLite(ctx context.Context, path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite would create the file readable by all. Its side files take this one's mode.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}

	settings := url.Values{
		"_pragma": {"busy_timeout(5000)", "journal_mode(WAL)", "synchronous(FULL)", "journal_size_limit(8388608)"},
		"_txlock": {"immediate"},
	}
	source := (&url.URL{Scheme: "file", Path: path, RawQuery: settings.Encode()}).String()
	store := new(Store)
	if store.writes, err = sql.Open("sqlite", source); err != nil {
		return nil, err
	}
	if store.reads, err = sql.Open("sqlite", source); err != nil {
		return nil, errors.Join(err, store.writes.Close())
	}
	store.writes.SetMaxOpenConns(1)
	store.reads.SetMaxOpenConns(2)
	if err := migrate(ctx, store.writes); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files, goose.WithTableName("migrations"))
	if err != nil {
		return err
	}
	found, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if found > known {
		return &NewerError{Found: found, Known: known}
	}
	_, err = provider.Up(ctx)
	return err
}
