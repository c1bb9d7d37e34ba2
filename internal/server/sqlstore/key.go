package sqlstore

import (
	"context"
	"fmt"
)

// KeyID implements seal.KeyStore.
func (s *SQLite) KeyID(ctx context.Context) (id string, err error) {
	err = s.writes.QueryRowContext(ctx, `SELECT key_id FROM head`).Scan(&id)
	return id, err
}

// ClaimKey implements seal.KeyStore.
func (s *SQLite) ClaimKey(ctx context.Context, id string) (string, error) {
	if _, err := s.writes.ExecContext(ctx, `UPDATE head SET key_id = $1 WHERE key_id = ''`, id); err != nil {
		return "", err
	}
	return s.KeyID(ctx)
}

// KeyID implements seal.KeyStore.
func (p *Postgres) KeyID(ctx context.Context) (id string, err error) {
	err = p.pool.QueryRow(ctx, `SELECT key_id FROM belay_head`).Scan(&id)
	return id, err
}

// ClaimKey implements seal.KeyStore.
func (p *Postgres) ClaimKey(ctx context.Context, id string) (string, error) {
	_, err := p.pool.Exec(ctx, `UPDATE belay_head SET key_id = $1 WHERE key_id = '' AND `+syncCommit, id)
	if err != nil {
		return "", err
	}
	return p.KeyID(ctx)
}

// PeekSQLite returns the ID of the key of the store at an absolute path, which a server may be using. It
// neither makes nor migrates one.
func PeekSQLite(ctx context.Context, path string) (id string, _ error) {
	err := readSQLite(path, readOnly, func(s *SQLite) (err error) {
		id, err = s.KeyID(ctx)
		return err
	})
	return id, err
}

// PeekPostgres is PeekSQLite for a database's URL.
func PeekPostgres(ctx context.Context, database string) (string, error) {
	p, err := ConnectPostgres(ctx, database)
	if err != nil {
		return "", err
	}
	defer p.Close()
	id, err := p.KeyID(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot find a cluster in %s: %w", p, err)
	}
	return id, nil
}
