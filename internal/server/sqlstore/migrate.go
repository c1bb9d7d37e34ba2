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

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

//go:embed migrations
var migrations embed.FS

// ErrOvertaken says that another writer has taken the store over.
var ErrOvertaken = errors.New("another writer has taken the store over")

func newProvider(
	db *sql.DB, dialect goose.Dialect, folder string, options ...goose.ProviderOption,
) (*goose.Provider, error) {
	files, err := fs.Sub(migrations, "migrations/"+folder)
	if err != nil {
		return nil, err
	}
	return goose.NewProvider(dialect, db, files, options...)
}

func (s *SQLite) migrate(ctx context.Context) error {
	provider, err := newProvider(s.writes, goose.DialectSQLite3, "sqlite", goose.WithTableName("migrations"))
	if err != nil {
		return err
	}
	return migrate(ctx, provider)
}

// Migrate makes the tables, or brings them up to date. Servers that start together take turns.
func (p *Postgres) Migrate(ctx context.Context) error {
	db := stdlib.OpenDBFromPool(p.pool)
	defer db.Close()
	// With isolated DDL goose begins no transaction of its own, so all that it does is in the lock's.
	provider, err := newProvider(db, goose.DialectPostgres, "postgres",
		goose.WithTableName("belay_migrations"), goose.WithSessionLocker(transactionLock{}), goose.WithIsolateDDL(true))
	if err == nil {
		_, err = provider.Status(ctx) // Unlike the calls that follow, it makes the table of versions under the lock.
	}
	if err == nil {
		err = migrate(ctx, provider)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", p, err)
	}
	return nil
}

// transactionLock holds an advisory lock in a transaction, which is all that a pooler keeps on one backend. The
// work is done in that transaction too, since the pooler may have no second backend to give.
type transactionLock struct{}

func (transactionLock) SessionLock(ctx context.Context, conn *sql.Conn) error {
	const key = "422608396665" // "belay" in ASCII.
	_, err := conn.ExecContext(ctx, beginWriting+`; SELECT pg_advisory_xact_lock(`+key+`) AS belay_turn`)
	return err
}

// SessionUnlock commits, which after a failure rolls back.
func (transactionLock) SessionUnlock(ctx context.Context, conn *sql.Conn) error {
	_, err := conn.ExecContext(ctx, `COMMIT`)
	return err
}

func migrate(ctx context.Context, provider *goose.Provider) error {
	found, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if found > known {
		return fmt.Errorf("it is in format %d, from a newer belay, and this one reads up to format %d; "+
			"run the newer belay", found, known)
	}
	_, err = provider.Up(ctx)
	return err
}
