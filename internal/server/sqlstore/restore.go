package sqlstore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/belay-run/belay/internal/server/state"
)

// ErrOccupied says that a restore would replace a store that a server has used.
var ErrOccupied = errors.New("it already holds a cluster")

// LeasedError says that a server leads on the store.
type LeasedError struct{ Address string }

func (e *LeasedError) Error() string { return fmt.Sprintf("the server at %s is using it", e.Address) }

// newHistory names a restored store. So a commit that the old store made after the image is never taken for one of the
// restored store's.
func newHistory() string {
	var id [12]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// Restore makes the store hold an image and nothing else, under a new history, in one transaction. Without
// replace, the store must be new. The caller keeps servers away.
func (s *SQLite) Restore(ctx context.Context, image state.Image, replace bool) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		var used bool
		if err := tx.QueryRowContext(ctx, `SELECT key_id <> '' OR seq > 0 FROM head`).Scan(&used); err != nil {
			return err
		}
		if used && !replace {
			return ErrOccupied
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM records; DELETE FROM events; DELETE FROM chunks`); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `UPDATE head SET key_id = $1, history = $2, epoch = $3, seq = $4, event_seq = $5`,
			image.KeyID, newHistory(), image.Head.Epoch, image.Head.Seq, image.Head.EventSeq)
		if err != nil {
			return err
		}
		if err := writeRows(ctx, tx, image.Rows); err != nil {
			return err
		}
		err = eachChunk(image, func(c state.Chunk) error {
			_, err := tx.ExecContext(ctx, putChunk, c.Blob, c.Seq, c.Value)
			return err
		})
		if err != nil {
			return err
		}
		return writeEvents(ctx, tx, state.Batch{From: state.Head{EventSeq: image.EventsAfter()}, Events: image.Events})
	})
}

// Restore makes the store hold an image and nothing else, under a new history, in one transaction. Without
// replace, the store must be new. It is refused while a server holds the lease, and none can take it meanwhile.
func (p *Postgres) Restore(ctx context.Context, image state.Image, replace bool) error {
	return pgx.BeginTxFunc(ctx, p.pool, pgx.TxOptions{BeginQuery: beginWriting}, func(tx pgx.Tx) error {
		if err := lockAndEmpty(ctx, tx, replace); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `UPDATE belay_head SET key_id = $1, history = $2, epoch = $3, seq = $4, event_seq = $5`,
			image.KeyID, newHistory(), image.Head.Epoch, image.Head.Seq, image.Head.EventSeq)
		if err != nil {
			return err
		}
		kinds, names, values := columns(image.Rows)
		_, err = tx.Exec(ctx,
			`INSERT INTO belay_records SELECT * FROM unnest($1::integer[], $2::bytea[], $3::bytea[])`,
			kinds, names, values)
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx,
			`INSERT INTO belay_events
			SELECT $1::bigint + n, value FROM unnest($2::bytea[]) WITH ORDINALITY AS e (value, n)`,
			image.EventsAfter(), image.Events)
		if err != nil {
			return err
		}
		return eachChunk(image, func(c state.Chunk) error {
			_, err := tx.Exec(ctx, putSharedChunk, c.Blob, c.Seq, c.Value)
			return err
		})
	})
}

func eachChunk(image state.Image, put func(state.Chunk) error) error {
	if image.Chunks == nil {
		return nil
	}
	for chunk, err := range image.Chunks {
		if err == nil {
			err = put(chunk)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lockAndEmpty locks servers out until the transaction ends, and empties the store.
func lockAndEmpty(ctx context.Context, tx pgx.Tx, replace bool) error {
	var address string
	var leased, used bool
	// Tables that were emptied have lost their single rows too.
	_, err := tx.Exec(ctx, `
		INSERT INTO belay_lease SELECT '', '', '-infinity' WHERE NOT EXISTS (SELECT FROM belay_lease);
		INSERT INTO belay_head SELECT '', 0, 0, 0, '' WHERE NOT EXISTS (SELECT FROM belay_head)`)
	if err != nil {
		return err
	}
	err = tx.QueryRow(ctx, `SELECT address, expires_at > clock_timestamp() FROM belay_lease FOR UPDATE`).
		Scan(&address, &leased)
	if err != nil {
		return err
	}
	if leased {
		return &LeasedError{address}
	}
	if err := tx.QueryRow(ctx, `SELECT key_id <> '' OR seq > 0 FROM belay_head FOR UPDATE`).Scan(&used); err != nil {
		return err
	}
	if used && !replace {
		return ErrOccupied
	}
	// Not TRUNCATE, which would wait for a frozen server that was reading an image.
	_, err = tx.Exec(ctx,
		`DELETE FROM belay_records; DELETE FROM belay_events; DELETE FROM belay_chunks; DELETE FROM belay_servers`)
	return err
}
