package sqlstore

import (
	"errors"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/server/sqlstore/pgtest"
	"github.com/belay-run/belay/internal/server/state"
)

func TestAnEpochThatIsGivenOutAgainLetsNoOldLeaderIn(t *testing.T) {
	url := pgtest.Start(t).URL
	old, next := connect(t, url), connect(t, url)
	take := func(p *Postgres) state.Batch {
		campaign(t, p, time.Hour)
		head, err := p.Take(t.Context(), func(state.Row) error { return nil })
		must(t, err)
		batch := state.Batch{From: head, To: head}
		batch.To.Seq++
		return batch
	}
	stale := take(old)
	// This is what a replica has that never heard of the old leader.
	_, err := next.pool.Exec(t.Context(),
		`UPDATE belay_head SET epoch = epoch - 1; UPDATE belay_lease SET holder = '', expires_at = '-infinity'`)
	must(t, err)
	fresh := take(next)
	if err := old.Commit(t.Context(), stale); fresh.From != stale.From || !errors.Is(err, ErrOvertaken) {
		t.Errorf("from %+v to %+v, the old leader's commit gave %v", stale.From, fresh.From, err)
	}
	must(t, next.Commit(t.Context(), fresh))
}
