package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/belay-run/belay/internal/server/state"
)

// This file looks into a store without making, migrating or changing it.

// HoldsCluster reports whether a server has made a cluster in the database.
func (p *Postgres) HoldsCluster(ctx context.Context) (holds bool, _ error) {
	const undefinedTable = "42P01"
	err := p.pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM belay_head, belay_records WHERE kind = $1)`,
		int32(state.KindAuthority)).Scan(&holds)
	if err != nil && !hasCode(err, undefinedTable) {
		return false, fmt.Errorf("%s: %w", p, err)
	}
	return holds, nil
}

// SQLiteHoldsCluster is HoldsCluster for a file, which may be missing.
func SQLiteHoldsCluster(ctx context.Context, path string) (holds bool, _ error) {
	err := inspect(path, func(s *SQLite) error {
		err := s.reads.QueryRowContext(ctx,
			`SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'records')`).Scan(&holds)
		if err != nil || !holds {
			return err
		}
		return s.reads.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM head, records WHERE kind = $1)`,
			int(state.KindAuthority)).Scan(&holds)
	})
	return holds, err
}

// SQLiteImage reads the store in a file. The image is empty if the file is empty or missing.
func SQLiteImage(ctx context.Context, path string) (image state.Image, _ error) {
	err := inspect(path, func(s *SQLite) (err error) {
		image, err = s.Image(ctx)
		return err
	})
	return image, err
}

// inspect does not open a file that is empty or missing: SQLite would delete the log beside it.
func inspect(path string, look func(*SQLite) error) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	}
	settings := readOnly
	if _, err := os.Stat(path + "-wal"); errors.Is(err, fs.ErrNotExist) {
		settings = "mode=ro&immutable=1" // No server has it open, and a reader would leave side files behind.
	}
	return readSQLite(path, settings, look)
}

const readOnly = "mode=ro&_pragma=busy_timeout(5000)"

func readSQLite(path, settings string, look func(*SQLite) error) error {
	db, err := openFile(path, settings)
	if err == nil {
		defer db.Close()
		err = look(&SQLite{reads: db, writes: db})
	}
	if err != nil {
		return fmt.Errorf("the store %s: %w", path, err)
	}
	return nil
}

// Damaged reports whether an error says that a SQLite file is cut short, overwritten or no database at all.
func Damaged(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return false
	}
	primary := failure.Code() & 0xff
	return primary == sqlite3.SQLITE_CORRUPT || primary == sqlite3.SQLITE_NOTADB
}
