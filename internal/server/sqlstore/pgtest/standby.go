package pgtest

import (
	"strings"
	"testing"
	"time"
)

// Standby starts a second PostgreSQL that streams from this one.
func (d *Database) Standby() *Database {
	d.t.Helper()
	standby := prepare(d.t)
	standby.Follow(d)
	return standby
}

// Follow starts one that is stopped, as a standby of another.
func (d *Database) Follow(primary *Database) {
	d.t.Helper()
	d.run("follow", primary.dir)
	d.URL = strings.TrimSpace(string(d.run("start")))
}

// CatchUp waits until a standby has replayed all that its primary has written so far.
func (d *Database) CatchUp(primary *Database) {
	d.t.Helper()
	written := primary.SQL(`SELECT pg_current_wal_flush_lsn()`)
	await(d.t, "the standby", func() bool { return d.SQL(`SELECT pg_last_wal_replay_lsn() >= '`+written+`'`) == "t" })
}

// Shutdown stops it cleanly.
func (d *Database) Shutdown() {
	d.t.Helper()
	d.run("shutdown")
}

// Promote makes a standby a primary.
func (d *Database) Promote() {
	d.t.Helper()
	d.run("promote")
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.After(time.Minute); !done(); {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-deadline:
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
