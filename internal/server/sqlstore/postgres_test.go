package sqlstore

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/server/sqlstore/pgtest"
	"github.com/belay-run/belay/internal/server/state"
)

func connect(t *testing.T, url string) *Postgres {
	t.Helper()
	p, err := OpenPostgres(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { p.Close() })
	return p
}

func campaign(t *testing.T, p *Postgres, term time.Duration) Leader {
	t.Helper()
	leader, err := p.Campaign(t.Context(), "at "+p.holder, term)
	must(t, err)
	return leader
}

func TestServersThatStartTogetherElectOne(t *testing.T) {
	url := pgtest.Start(t).URL
	leaders := make([]Leader, 6)
	var group sync.WaitGroup
	for i := range leaders {
		group.Go(func() {
			p, err := OpenPostgres(t.Context(), url)
			if err == nil {
				defer p.Close()
				leaders[i], err = p.Campaign(t.Context(), "somewhere", time.Hour)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if winners := slices.DeleteFunc(slices.Clone(leaders), func(l Leader) bool { return !l.Self }); len(winners) != 1 {
		t.Errorf("they heard %+v", leaders)
	}
}

func TestOnlyTheLeasesHolderTakesTheStore(t *testing.T) {
	url := pgtest.Start(t).URL
	one, other := connect(t, url), connect(t, url)
	mayTake := func(p *Postgres) bool {
		_, err := p.Take(t.Context(), func(state.Row) error { return nil })
		if err != nil && !errors.Is(err, ErrOvertaken) {
			t.Fatal(err)
		}
		return err == nil
	}

	campaign(t, one, time.Hour)
	must(t, other.Resign(t.Context()))
	seen := campaign(t, other, time.Hour)
	if seen.Self || seen.Address != "at "+one.holder || mayTake(other) || !mayTake(one) {
		t.Errorf("while one leads, the other sees %+v", seen)
	}
	campaign(t, one, 0) // Its term is over at once.
	if mayTake(one) || !campaign(t, other, time.Hour).Self || campaign(t, one, time.Hour).Self || mayTake(one) ||
		!mayTake(other) {
		t.Error("a lease that ran out did not pass to the other")
	}
}

func TestPostgresCommitsAreSyncedWhateverItsSetting(t *testing.T) {
	db := pgtest.Start(t)
	db.SQL(`ALTER DATABASE postgres SET synchronous_commit = off`)
	must(t, connect(t, db.URL).Close())
	// A deferred trigger runs as its transaction commits.
	db.SQL(`CREATE FUNCTION synced() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN ASSERT current_setting('synchronous_commit') = 'on', 'not synced'; RETURN NULL; END $$`)
	for _, table := range []string{"belay_head", "belay_chunks"} {
		db.SQL(`CREATE CONSTRAINT TRIGGER synced AFTER INSERT OR UPDATE ON ` + table +
			` INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION synced()`)
	}
	for _, url := range []string{db.URL, db.Pool(1)} {
		p := connect(t, url)
		must(t, p.Restore(t.Context(), state.Image{}, true))
		_, err := p.ClaimKey(t.Context(), "key")
		must(t, err)
		campaign(t, p, time.Hour)
		head, _ := take(t, p)
		must(t, p.Commit(t.Context(), batch(head, "e1")))
		must(t, p.PutChunk(t.Context(), state.Chunk{Blob: "a", Value: []byte("1")}))
		must(t, p.Resign(t.Context()))

		var setting string
		must(t, p.pool.QueryRow(t.Context(), "SHOW synchronous_commit").Scan(&setting))
		if setting != "off" {
			t.Errorf("the backend's next client would find synchronous_commit %s", setting)
		}
	}
}

func BenchmarkPostgresCommit(b *testing.B) {
	db := pgtest.Start(b)
	for name, url := range map[string]string{"direct": db.URL, "pooled": db.Pool(4)} {
		b.Run(name, func(b *testing.B) {
			p, err := OpenPostgres(b.Context(), url)
			must(b, err)
			defer p.Close()
			_, err = p.Campaign(b.Context(), "", time.Hour)
			must(b, err)
			head, err := p.Take(b.Context(), func(state.Row) error { return nil })
			must(b, err)
			for b.Loop() {
				next := batch(head, "e1", row("a", make([]byte, 300)), row("b", make([]byte, 300)))
				must(b, p.Commit(b.Context(), next))
				head = next.To
			}
			must(b, p.Resign(b.Context()))
		})
	}
}

func TestADatabaseThatCannotBeUsedSaysWhyAndKeepsThePassword(t *testing.T) {
	newer := pgtest.Start(t).URL
	_, err := connect(t, newer).pool.Exec(t.Context(),
		"INSERT INTO belay_migrations (version_id, is_applied) VALUES (99, true)")
	must(t, err)
	for url, want := range map[string]string{
		newer: "format 99, from a newer belay",
		"postgres://u:hunter2@127.0.0.1:1/shop": "cannot reach the database shop at 127.0.0.1:1: connect: " +
			"connection refused; check",
		"postgres://u:hunter2%@127.0.0.1/shop": "is not of the form",
		"mysql://u:hunter2@127.0.0.1/shop":     "must start with postgres://",
	} {
		_, err := OpenPostgres(t.Context(), url)
		if err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
