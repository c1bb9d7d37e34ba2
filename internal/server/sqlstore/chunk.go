package sqlstore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/belay-run/belay/internal/server/state"
)

const (
	putChunk       = `INSERT INTO chunks VALUES ($1, $2, $3)`
	putSharedChunk = `INSERT INTO belay_chunks SELECT $1::text, $2::integer, $3::bytea WHERE ` + syncCommit
	// removeBatch keeps each statement short, since a commit to SQLite may have to wait for it.
	removeBatch = 8
)

// writeBulk takes its turn on the writer's connection, which hands over faster than the file's lock would.
func (s *SQLite) writeBulk(ctx context.Context, statement string, args ...any) (rows int64, _ error) {
	s.bulk.Lock()
	defer s.bulk.Unlock()
	result, err := s.writes.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// PutChunk implements state.Blobs.
func (s *SQLite) PutChunk(ctx context.Context, c state.Chunk) error {
	_, err := s.writeBulk(ctx, putChunk, c.Blob, c.Seq, c.Value)
	return err
}

// Chunk implements state.Blobs.
func (s *SQLite) Chunk(ctx context.Context, blob string, seq int32) ([]byte, error) {
	return valueOrNil(s.reads.QueryRowContext(ctx, `SELECT value FROM chunks WHERE blob = $1 AND seq = $2`, blob, seq))
}

// valueOrNil reads the row of either driver, if there is one.
func valueOrNil(row pgx.Row) (value []byte, err error) {
	err = row.Scan(&value)
	if errors.Is(err, sql.ErrNoRows) { // pgx's own error wraps this one.
		return nil, nil
	}
	return value, err
}

// CountChunks implements state.Blobs.
func (s *SQLite) CountChunks(ctx context.Context, blob string) (n int32, err error) {
	err = s.reads.QueryRowContext(ctx, `SELECT count(*) FROM chunks WHERE blob = $1`, blob).Scan(&n)
	return n, err
}

// ListBlobs implements state.Blobs.
func (s *SQLite) ListBlobs(ctx context.Context) ([]string, error) {
	return readColumn[string](s.reads.QueryContext(ctx, `SELECT DISTINCT blob FROM chunks`))
}

// RemoveBlob implements state.Blobs.
func (s *SQLite) RemoveBlob(ctx context.Context, blob string, head state.Head) error {
	for {
		removed, err := s.writeBulk(ctx, `
			DELETE FROM chunks WHERE rowid IN (SELECT rowid FROM chunks WHERE blob = $1 LIMIT $2)
			AND EXISTS (SELECT 1 FROM head WHERE history = $3 AND epoch = $4)`,
			blob, removeBatch, head.History, head.Epoch)
		if removed == 0 {
			return err
		}
	}
}

// PutChunk implements state.Blobs.
func (p *Postgres) PutChunk(ctx context.Context, c state.Chunk) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	_, err := p.bulk.Exec(ctx, putSharedChunk, c.Blob, c.Seq, c.Value)
	return err
}

// Chunk implements state.Blobs.
func (p *Postgres) Chunk(ctx context.Context, blob string, seq int32) ([]byte, error) {
	return valueOrNil(p.bulk.QueryRow(ctx, `SELECT value FROM belay_chunks WHERE blob = $1 AND seq = $2`, blob, seq))
}

// CountChunks implements state.Blobs.
func (p *Postgres) CountChunks(ctx context.Context, blob string) (n int32, err error) {
	err = p.bulk.QueryRow(ctx, `SELECT count(*) FROM belay_chunks WHERE blob = $1`, blob).Scan(&n)
	return n, err
}

// ListBlobs implements state.Blobs.
func (p *Postgres) ListBlobs(ctx context.Context) ([]string, error) {
	rows, _ := p.bulk.Query(ctx, `SELECT DISTINCT blob FROM belay_chunks`) // Its error comes with the rows.
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// RemoveBlob implements state.Blobs. Like a commit, it also needs the lease.
func (p *Postgres) RemoveBlob(ctx context.Context, blob string, head state.Head) error {
	_, err := p.bulk.Exec(ctx, `
		DELETE FROM belay_chunks WHERE blob = $1
		AND EXISTS (SELECT FROM belay_head WHERE history = $2 AND epoch = $3)
		AND EXISTS (SELECT FROM belay_lease WHERE holder = $4)`, blob, head.History, head.Epoch, p.holder)
	return err
}
