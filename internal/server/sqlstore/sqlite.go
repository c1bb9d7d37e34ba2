package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"

	_ "modernc.org/sqlite" // The driver.

	"github.com/belay-run/belay/internal/server/state"
)

// SQLite is a database in a file, for one server.
type SQLite struct {
	// Readers have connections of their own, so that they never keep the writer waiting.
	writes, reads *sql.DB
	// bulk lets one write of a chunk at a time compete with commits.
	bulk sync.Mutex
}

// OpenSQLite opens the database in a file, creating it if need be, and migrates it.
func OpenSQLite(ctx context.Context, path string) (*SQLite, error) {
	store, err := openSQLite(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("the store %s: %w", path, err)
	}
	return store, nil
}

func openSQLite(ctx context.Context, path string) (*SQLite, error) {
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

	// The log and the cache each hold up to 32 MB, so that a commit of thousands of rows writes each page once.
	settings := url.Values{
		"_pragma": {"busy_timeout(5000)", "journal_mode(WAL)", "synchronous(FULL)", "journal_size_limit(33554432)",
			"wal_autocheckpoint(8000)", "cache_size(-32000)"},
		"_txlock": {"immediate"},
	}.Encode()
	store := new(SQLite)
	store.writes, err = openFile(path, settings)
	if err != nil {
		return nil, err
	}
	store.reads, err = openFile(path, settings)
	if err != nil {
		return nil, errors.Join(err, store.writes.Close())
	}
	store.writes.SetMaxOpenConns(1)
	store.reads.SetMaxOpenConns(2)
	if err := store.migrate(ctx); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

func openFile(path, settings string) (*sql.DB, error) {
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: settings}).String())
}

// Close closes the database.
func (s *SQLite) Close() error { return errors.Join(s.reads.Close(), s.writes.Close()) }

func (s *SQLite) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.writes.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // The cause matters; after some failures the database has rolled back already.
		return err
	}
	return tx.Commit()
}

// Take implements state.Store.
func (s *SQLite) Take(ctx context.Context, each func(state.Row) error) (state.Head, error) {
	var head state.Head
	err := s.transact(ctx, func(tx *sql.Tx) error {
		err := tx.QueryRowContext(ctx, `UPDATE head SET epoch = epoch + 1 RETURNING history, epoch, seq, event_seq`).
			Scan(&head.History, &head.Epoch, &head.Seq, &head.EventSeq)
		if err != nil {
			return fmt.Errorf("begin an epoch: %w", err)
		}
		return readRows(ctx, tx, each)
	})
	return head, err
}

func readRows(ctx context.Context, tx *sql.Tx, each func(state.Row) error) error {
	rows, err := tx.QueryContext(ctx, `SELECT kind, name, value FROM records`)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var row state.Row
		if err := rows.Scan(&row.Kind, &row.Name, &row.Value); err != nil {
			return err
		}
		if err := each(row); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Commit implements state.Store.
func (s *SQLite) Commit(ctx context.Context, batch state.Batch) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		if err := advance(ctx, tx, batch.From, batch.To); err != nil {
			return err
		}
		if err := writeRows(ctx, tx, batch.Rows); err != nil {
			return err
		}
		return writeEvents(ctx, tx, batch)
	})
}

func advance(ctx context.Context, tx *sql.Tx, from, to state.Head) error {
	result, err := tx.ExecContext(ctx,
		`UPDATE head SET seq = $1, event_seq = $2 WHERE history = $3 AND epoch = $4 AND seq = $5`,
		to.Seq, to.EventSeq, from.History, from.Epoch, from.Seq)
	if err != nil {
		return err
	}
	advanced, err := result.RowsAffected()
	if err == nil && advanced == 0 {
		return ErrOvertaken
	}
	return err
}

func writeRows(ctx context.Context, tx *sql.Tx, rows []state.Row) error {
	put, err := tx.PrepareContext(ctx,
		`INSERT INTO records VALUES ($1, $2, $3) ON CONFLICT (kind, name) DO UPDATE SET value = excluded.value`)
	if err != nil {
		return err
	}
	defer put.Close()
	remove, err := tx.PrepareContext(ctx, `DELETE FROM records WHERE kind = $1 AND name = $2`)
	if err != nil {
		return err
	}
	defer remove.Close()
	// In the table's order, each row is mostly on the page of the one before.
	for _, row := range slices.SortedFunc(slices.Values(rows), func(a, b state.Row) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	}) {
		if row.Value == nil {
			_, err = remove.ExecContext(ctx, int(row.Kind), row.Name)
		} else {
			_, err = put.ExecContext(ctx, int(row.Kind), row.Name, row.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func writeEvents(ctx context.Context, tx *sql.Tx, batch state.Batch) error {
	if len(batch.Events) == 0 {
		return nil
	}
	add, err := tx.PrepareContext(ctx, `INSERT INTO events VALUES ($1, $2)`)
	if err != nil {
		return err
	}
	defer add.Close()
	for i, event := range batch.Events {
		if _, err := add.ExecContext(ctx, batch.From.EventSeq+1+uint64(i), event); err != nil {
			return err
		}
	}
	_, err = tx.ExecContext(ctx, `DELETE FROM events WHERE seq <= $1`, batch.DropEventsThrough)
	return err
}

// Events implements state.Store.
func (s *SQLite) Events(ctx context.Context, after uint64, limit int) ([][]byte, error) {
	return readColumn[[]byte](s.reads.QueryContext(ctx,
		`SELECT value FROM events WHERE seq > $1 ORDER BY seq LIMIT $2`, after, limit))
}

func readColumn[T any](rows *sql.Rows, err error) ([]T, error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var values []T
	for rows.Next() {
		var value T
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}
