package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/server/sqlstore/pgtest"
)

func setSecret(ctx context.Context, admin *client.Client, name string) error {
	_, err := admin.Cluster.SetSecret(ctx, &apiv1.SetSecretRequest{Name: name, Value: []byte("hunter2")})
	return err
}

// eventually repeats a try until it succeeds. Its limit is for a machine that is busy, and is no target.
func eventually(t *testing.T, what string, try func(context.Context) error) {
	t.Helper()
	began := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
	defer cancel()
	for err := try(ctx); err != nil; err = try(ctx) {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
	t.Logf("%s took %.1f s", what, time.Since(began).Seconds())
}

func writesResume(t *testing.T, admin *client.Client, secret string) {
	t.Helper()
	eventually(t, "the write of "+secret, func(ctx context.Context) error { return setSecret(ctx, admin, secret) })
}

// launchPair starts a leader and a follower, and returns a client of the follower.
func launchPair(t *testing.T, leaderURL, followerURL string) *client.Client {
	t.Helper()
	keyFile := filepath.Join(t.TempDir(), "key")
	must(t, launch(t, Config{Dir: t.TempDir(), Database: leaderURL, KeyFile: keyFile}).failure)
	follower := launch(t, Config{Dir: t.TempDir(), Database: followerURL, KeyFile: keyFile})
	must(t, follower.failure)
	return dial(t, client.Config{Addresses: follower.Addresses[:1], Token: follower.Token})
}

func TestWritesFollowThePrimary(t *testing.T) {
	t.Parallel()
	for name, form := range map[string]string{
		"primary first":                    "postgres://belay@%[1]s,%[2]s/postgres",
		"standby first, with an attribute": "postgres://belay@%[2]s,%[1]s/postgres?target_session_attrs=primary",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			one := pgtest.Start(t)
			two := one.Standby()
			toOne, toTwo := one.Proxy(), two.Proxy()
			url := fmt.Sprintf(form, toOne.Address, toTwo.Address)
			admin := launchPair(t, url, url)
			must(t, setSecret(t.Context(), admin, "before"))

			one.Shutdown()
			one.Follow(two)
			two.Promote()
			writesResume(t, admin, "after-a-switchover")

			// Its connections stay open this time.
			two.SQL(`ALTER SYSTEM SET default_transaction_read_only = on`)
			two.SQL(`SELECT pg_reload_conf()`)
			one.CatchUp(two)
			one.Promote()
			eventually(t, "a write on the new primary", func(ctx context.Context) error {
				if err := setSecret(ctx, admin, fmt.Sprint("after-read-only-", time.Now().UnixNano())); err != nil {
					return err
				}
				const count = `SELECT count(*) FROM belay_records WHERE encode(name, 'escape') LIKE 'after-read-only-%'`
				if one.SQL(count) == "0" {
					return errors.New("it went to the old one")
				}
				return nil
			})
			for _, name := range []string{"before", "after-a-switchover"} {
				_, err := admin.Cluster.GetSecret(t.Context(), &apiv1.GetSecretRequest{Name: name})
				must(t, err)
			}
		})
	}
}

func TestWritesLeaveAPrimaryThatHasGoneSilent(t *testing.T) {
	t.Parallel()
	one := pgtest.Start(t)
	two := one.Standby()
	toOne := one.Proxy()
	url := fmt.Sprintf("postgres://belay@%s,%s/postgres?connect_timeout=60", toOne.Address, two.Proxy().Address)
	admin := launchPair(t, url, url)
	two.CatchUp(one)
	toOne.MuteAll()
	two.Promote()
	writesResume(t, admin, "after")
}

func TestWritesResumeWhenAFullPoolGoesSilent(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t)
	proxy := db.Proxy()
	server := launch(t, Config{
		Dir:      t.TempDir(),
		Database: "postgres://belay@" + proxy.Address + "/postgres?pool_max_conns=8&pool_min_conns=8",
	})
	must(t, server.failure)
	eventually(t, "the pools to fill", func(context.Context) error {
		if db.SQL(`SELECT count(*) > 16 FROM pg_stat_activity WHERE backend_type = 'client backend'`) != "t" {
			return errors.New("they are not full")
		}
		return nil
	})
	proxy.MuteExisting()
	writesResume(t, dial(t, server.Config), "after")
}

func TestALeaderThatCannotWriteResigns(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t)
	db.SQL(`CREATE ROLE weak LOGIN SUPERUSER`)
	admin := launchPair(t, db.URL+"&user=weak", db.URL)
	db.SQL(`ALTER TABLE belay_records ADD CHECK (current_user <> 'weak') NOT VALID`)
	writesResume(t, admin, "after")
}

func TestServersWorkThroughPgBouncer(t *testing.T) {
	t.Parallel()
	for _, backends := range []int{1, 4} {
		t.Run(fmt.Sprint(backends, " backends"), func(t *testing.T) {
			t.Parallel()
			url := pgtest.Start(t).Pool(backends)
			keyFile := filepath.Join(t.TempDir(), "key")
			useBackends(t, url, backends)
			servers := make([]running, 3)
			var starting sync.WaitGroup
			for i := range servers {
				starting.Go(func() {
					servers[i] = launch(t, Config{Dir: t.TempDir(), Database: url, KeyFile: keyFile})
				})
			}
			starting.Wait()
			for i, server := range servers {
				must(t, server.failure)
				must(t, setSecret(t.Context(), dial(t, server.Config), fmt.Sprint("secret-", i)))
			}
			admin := dial(t, servers[0].Config)
			files := newArchive(t, 600<<10)
			must(t, files.upload(t, admin, "web"))
			machine := joinCell(t, servers[0].Config, "one")
			must(t, files.apply(t, admin, "web"))

			image := backUp(t, admin, keyFile)
			for _, server := range servers {
				must(t, server.stop())
			}
			_, err := RestoreDatabase(t.Context(), url, image, true)
			must(t, err)
			restored := launch(t, Config{Dir: t.TempDir(), Database: url, KeyFile: keyFile})
			must(t, restored.failure)
			must(t, files.fetch(t, dial(t, client.Config{Addresses: restored.Addresses, Token: machine})))
		})
	}
}

// useBackends has a pooler open this many backends, so that it has a choice.
func useBackends(t *testing.T, url string, backends int) {
	t.Helper()
	for range backends {
		conn, err := pgx.Connect(t.Context(), url)
		must(t, err)
		defer conn.Close(t.Context())
		tx, err := conn.Begin(t.Context())
		must(t, err)
		defer func() { must(t, tx.Commit(t.Context())) }()
	}
}
