package sqlstore

import "context"

// KeyID implements seal.Lock.
func (s *SQLite) KeyID(ctx context.Context) (id string, err error) {
	err = s.writes.QueryRowContext(ctx, `SELECT key_id FROM head`).Scan(&id)
	return id, err
}

// ClaimKey implements seal.Lock.
func (s *SQLite) ClaimKey(ctx context.Context, id string) (string, error) {
	if _, err := s.writes.ExecContext(ctx, `UPDATE head SET key_id = $1 WHERE key_id = ''`, id); err != nil {
		return "", err
	}
	return s.KeyID(ctx)
}

// KeyID implements seal.Lock.
func (p *Postgres) KeyID(ctx context.Context) (id string, err error) {
	err = p.pool.QueryRow(ctx, `SELECT key_id FROM belay_head`).Scan(&id)
	return id, err
}

// ClaimKey implements seal.Lock.
func (p *Postgres) ClaimKey(ctx context.Context, id string) (string, error) {
	if _, err := p.pool.Exec(ctx, `UPDATE belay_head SET key_id = $1 WHERE key_id = ''`, id); err != nil {
		return "", err
	}
	return p.KeyID(ctx)
}
