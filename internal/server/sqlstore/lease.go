package sqlstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// Leader is who holds the lease. It is zero if nobody does.
type Leader struct {
	// ID names a server process, and is new at each of its starts.
	ID      string
	Address string
	Self    bool
}

// Campaign renews this process's lease, or takes one that is free or has run out, for a term that the
// database's clock measures. It returns who leads afterwards.
func (p *Postgres) Campaign(ctx context.Context, address string, term time.Duration) (Leader, error) {
	var leader Leader
	before := p.locator.current.Load()
	err := p.lease.QueryRow(ctx, `
		WITH won AS (
			UPDATE belay_lease SET holder = $1, address = $2, expires_at = clock_timestamp() + $3::interval
			WHERE (holder = $1 OR expires_at <= clock_timestamp()) AND `+syncCommit+`
			RETURNING holder, address
		)
		SELECT * FROM won
		UNION ALL SELECT holder, address FROM belay_lease WHERE holder <> $1 AND expires_at > clock_timestamp()
		UNION ALL SELECT '', ''
		LIMIT 1`, p.holder, address, term).Scan(&leader.ID, &leader.Address)
	if errors.Is(err, context.DeadlineExceeded) {
		before.end(errSilent) // Whatever the database says of itself, it has cost the lease.
	}
	leader.Self = err == nil && leader.ID == p.holder
	return leader, err
}

// Resign frees the lease if this process holds it.
func (p *Postgres) Resign(ctx context.Context) error {
	_, err := p.lease.Exec(ctx,
		`UPDATE belay_lease SET holder = '', address = '', expires_at = '-infinity' WHERE holder = $1`, p.holder)
	return err
}

// Announce notes that a server is at an address, and lists the others that have done so within a day.
func (p *Postgres) Announce(ctx context.Context, address string) ([]string, error) {
	rows, _ := p.pool.Query(ctx, `
		WITH here AS (
			INSERT INTO belay_servers VALUES ($1, now()) ON CONFLICT (address) DO UPDATE SET seen_at = now()
			WHERE belay_servers.seen_at < now() - interval '1 hour'
		), gone AS (
			DELETE FROM belay_servers WHERE address <> $1 AND seen_at < now() - interval '1 day'
		)
		SELECT address FROM belay_servers WHERE address <> $1 AND seen_at >= now() - interval '1 day'
		ORDER BY address`, address)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
