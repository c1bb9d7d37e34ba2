package sqlstore

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/server/sqlstore/pgtest"
	"github.com/belay-run/belay/internal/server/state"
)

// leadThrough connects through a new proxy, and takes the store.
func leadThrough(t *testing.T, db *pgtest.Database) (*pgtest.Proxy, *Postgres, state.Head) {
	t.Helper()
	proxy := db.Proxy()
	p := connect(t, "postgres://belay@"+proxy.Address+"/postgres")
	campaign(t, p, time.Hour)
	head, _ := take(t, p)
	return proxy, p, head
}

func TestEveryUseOfASilentConnectionEnds(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t)
	must(t, connect(t, db.URL).Close())
	uses := map[string]func(context.Context, *Postgres) error{
		"commit":  func(ctx context.Context, p *Postgres) error { return p.Commit(ctx, state.Batch{}) },
		"restore": func(ctx context.Context, p *Postgres) error { return p.Restore(ctx, state.Image{}, true) },
		"remove":  func(ctx context.Context, p *Postgres) error { return p.RemoveBlob(ctx, "a", state.Head{}) },
		"image": func(ctx context.Context, p *Postgres) error {
			_, err := p.Image(ctx)
			return err
		},
		"events": func(ctx context.Context, p *Postgres) error {
			_, err := p.Events(ctx, 0, 1)
			return err
		},
	}
	ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
	defer cancel()
	done := make(chan struct{})
	for name, use := range uses {
		proxy := db.Proxy()
		p := connect(t, "postgres://belay@"+proxy.Address+"/postgres")
		must(t, p.pool.Ping(ctx))
		must(t, p.bulk.Ping(ctx))
		proxy.MuteExisting()
		go func() {
			defer func() { done <- struct{}{} }()
			// One whose connection was pinged first goes on with a new one, and may succeed.
			if err := use(ctx, p); errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the %s never ended", name)
			}
			if _, err := p.KeyID(ctx); err != nil {
				t.Errorf("after the %s: %v", name, err)
			}
		}()
	}
	for range uses {
		<-done
	}
}

func TestACommitThatTheDatabaseIsSlowOverIsWaitedFor(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t)
	_, p, head := leadThrough(t, db)
	db.SQL(
		`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(6); RETURN NULL; END $$;
		CREATE TRIGGER slow AFTER INSERT ON belay_events FOR EACH ROW EXECUTE FUNCTION slow()`)
	must(t, p.Commit(t.Context(), batch(head, "e1")))
}

func TestACommitAndALoadOverASlowNetworkAreWaitedFor(t *testing.T) {
	t.Parallel()
	proxy, p, head := leadThrough(t, pgtest.Start(t))
	const size = 1 << 20
	proxy.Throttle(size / 4)
	must(t, p.Commit(t.Context(), batch(head, "", row("large", make([]byte, size)))))
	if _, rows := take(t, p); len(rows["large"]) != size {
		t.Errorf("it loaded %d bytes", len(rows["large"]))
	}
}
