package sqlstore

import (
	"context"
	"time"
)

// Durability is the settings that decide whether a commit outlasts a crash or a failover, and the database's time.
type Durability struct {
	Fsync, FullPageWrites bool
	// SynchronousCommit is that of belay's own transactions, which turn it on if its default is off.
	SynchronousCommit, DefaultSynchronousCommit string
	SynchronousStandbyNames                     string
	Standbys                                    int32
	Now                                         time.Time
}

// PermissionDenied reports whether an error is the database's own answer to a user who lacks a privilege.
func PermissionDenied(err error) bool {
	const insufficientPrivilege = "42501"
	return hasCode(err, insufficientPrivilege)
}

// Durability needs no privilege. Any user sees that a standby is connected, though not how it stands.
func (p *Postgres) Durability(ctx context.Context) (d Durability, _ error) {
	err := p.pool.QueryRow(ctx, `
		SELECT current_setting('fsync')::boolean, current_setting('full_page_writes')::boolean,
			CASE setting WHEN 'off' THEN 'on' ELSE setting END, setting, current_setting('synchronous_standby_names'),
			(SELECT count(*) FROM pg_stat_replication r WHERE application_name <> 'pg_basebackup'
				AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = r.pid AND slot_type = 'logical')),
			clock_timestamp()
		FROM pg_settings WHERE name = 'synchronous_commit'`,
	).Scan(&d.Fsync, &d.FullPageWrites, &d.SynchronousCommit, &d.DefaultSynchronousCommit, &d.SynchronousStandbyNames,
		&d.Standbys, &d.Now)
	return d, err
}
