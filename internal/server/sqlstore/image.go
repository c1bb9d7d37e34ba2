package sqlstore

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/belay-run/belay/internal/server/state"
)

// Image reads the whole store as of one commit, while the writer carries on.
func (s *SQLite) Image(ctx context.Context) (state.Image, error) {
	var image state.Image
	tx, err := s.reads.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return image, err
	}
	defer func() { _ = tx.Rollback() }() // It has changed nothing.
	err = tx.QueryRowContext(ctx, `SELECT key_id, history, epoch, seq, event_seq FROM head`).
		Scan(&image.KeyID, &image.Head.History, &image.Head.Epoch, &image.Head.Seq, &image.Head.EventSeq)
	if err == nil {
		err = readRows(ctx, tx, collect(&image.Rows))
	}
	if err == nil {
		image.Events, err = readColumn[[]byte](tx.QueryContext(ctx, `SELECT value FROM events ORDER BY seq`))
	}
	return image, err
}

// Image reads the whole store as of one commit, while the writer carries on.
func (p *Postgres) Image(ctx context.Context) (state.Image, error) {
	var image state.Image
	options := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	err := pgx.BeginTxFunc(ctx, p.pool, options, func(tx pgx.Tx) error {
		err := tx.QueryRow(ctx, `SELECT key_id, history, epoch, seq, event_seq FROM belay_head`).
			Scan(&image.KeyID, &image.Head.History, &image.Head.Epoch, &image.Head.Seq, &image.Head.EventSeq)
		if err != nil {
			return err
		}
		records, _ := tx.Query(ctx, `SELECT kind, name, value FROM belay_records`) // Its error comes with the rows.
		if err := scanRows(records, collect(&image.Rows)); err != nil {
			return err
		}
		events, _ := tx.Query(ctx, `SELECT value FROM belay_events ORDER BY seq`)
		image.Events, err = pgx.CollectRows(events, pgx.RowTo[[]byte])
		return err
	})
	return image, err
}

func collect(rows *[]state.Row) func(state.Row) error {
	return func(row state.Row) error {
		*rows = append(*rows, row)
		return nil
	}
}
