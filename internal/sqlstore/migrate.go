// Package sqlstore keeps the state in SQLite or PostgreSQL: records, the event log, blobs and the head that
// fences writers, and in PostgreSQL the leader's lease. A commit is on disk when it returns. The schemas
// are versioned, and a store from a newer belay is refused untouched.
//
// It implements state.Store and state.Blobs, and knows nothing of what the records mean.
package sqlstore

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

//go:embed migrations
var migrations embed.FS

// ErrOvertaken says that another writer has taken the store over.
var ErrOvertaken = errors.New("another writer has taken the store over")

// NewerError says that a store was written by a newer belay.
type NewerError struct{ Found, Known int64 }

func (e *NewerError) Error() string {
	return fmt.Sprintf("it is in format %d, from a newer belay, and this one reads up to format %d; run the newer belay",
		e.Found, e.Known)
}

func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, folder, table string) error {
	files, err := fs.Sub(migrations, "migrations/"+folder)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, files, goose.WithTableName(table))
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
