package server

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/server/sqlstore/pgtest"
)

func filesIn(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	files := map[string][]byte{}
	for _, entry := range entries {
		files[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
	}
	return files
}

func refusedWith(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, want := range words {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %q", err, want)
		}
	}
}

func hasSecret(t *testing.T, server running, name string) {
	t.Helper()
	must(t, server.failure)
	_, err := dial(t, server.Config).Cluster.GetSecret(t.Context(), &apiv1.GetSecretRequest{Name: name})
	must(t, err)
}

func TestAServerWhoseFileIsLostMakesNoNewCluster(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(store string, log []byte) error{
		"deleted":   func(store string, _ []byte) error { return os.Remove(store) },
		"emptied":   func(store string, _ []byte) error { return os.Truncate(store, 0) },
		"cut short": func(store string, _ []byte) error { return os.Truncate(store, 8192) },
		"only its log": func(store string, log []byte) error {
			dir := filepath.Dir(store)
			return errors.Join(os.Remove(store), os.WriteFile(store+"-wal", log, 0o600),
				os.Remove(filepath.Join(dir, AuthorityFile)), os.Remove(filepath.Join(dir, client.ConfigFile)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := Config{Dir: t.TempDir(), KeyFile: filepath.Join(t.TempDir(), "key")}
			store := filepath.Join(c.Dir, StoreFile)
			first := launch(t, c)
			must(t, first.failure)
			must(t, setSecret(t.Context(), dial(t, first.Config), "kept"))
			image := backUp(t, dial(t, first.Config), c.KeyFile)
			log := filesIn(t, c.Dir)[StoreFile+"-wal"]
			must(t, first.stop())
			must(t, lose(store, log))

			before := filesIn(t, c.Dir)
			for range 2 {
				refusedWith(t, launch(t, c).failure, store, "belay restore", "a new --data-dir")
			}
			if !maps.EqualFunc(filesIn(t, c.Dir), before, bytes.Equal) {
				t.Error("the folder has changed")
			}

			_ = os.Remove(store) // As the refusal advises, if there is one.
			_, err := RestoreFolder(t.Context(), c.Dir, image, false)
			must(t, err)
			hasSecret(t, launch(t, c), "kept")
		})
	}
}

func TestAServerWhoseDatabaseIsLostMakesNoNewCluster(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t)
	c := Config{Dir: t.TempDir(), Database: db.URL}
	server := launch(t, c)
	must(t, server.failure)
	must(t, setSecret(t.Context(), dial(t, server.Config), "kept"))
	image := backUp(t, dial(t, server.Config), KeyPath(c.Dir, ""))
	for _, loss := range []string{
		`SET client_min_messages = warning; DROP SCHEMA public CASCADE; CREATE SCHEMA public`,
		`TRUNCATE belay_head, belay_records, belay_events, belay_lease, belay_servers, belay_chunks`,
	} {
		must(t, server.stop())
		db.SQL(loss)
		before := db.Dump()
		for range 2 {
			refusedWith(t, launch(t, c).failure, "holds no cluster", "belay restore", "a new --data-dir")
		}
		if !bytes.Equal(db.Dump(), before) {
			t.Errorf("the database has changed since %s", loss)
		}
		_, err := RestoreDatabase(t.Context(), db.URL, image, false)
		must(t, err)
		server = launch(t, c)
		hasSecret(t, server, "kept")
	}

	// Nor does one that is running.
	holder := db.SQL(`SELECT holder FROM belay_lease`)
	db.SQL(
		`DELETE FROM belay_records; DELETE FROM belay_events; UPDATE belay_head SET epoch = 0, seq = 0, event_seq = 0`)
	refusedWith(t, setSecret(t.Context(), dial(t, server.Config), "late"), "the store")
	eventually(t, "the leader to resign", func(context.Context) error {
		if db.SQL(`SELECT holder FROM belay_lease`) == holder {
			return errors.New("it leads")
		}
		return nil
	})
	if records := db.SQL(`SELECT count(*) FROM belay_records`); records != "0" {
		t.Errorf("it has stored %s records", records)
	}
}

func TestAFirstStartThatWasInterruptedIsMadeAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "key"), bytes.Repeat([]byte("ab"), 32), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, StoreFile), nil, 0o600))
	must(t, launch(t, Config{Dir: dir}).failure)
}

func TestAMoveToPostgreSQLLosesNoChangeMadeAfterTheBackup(t *testing.T) {
	t.Parallel()
	c := Config{Dir: t.TempDir()}
	keyFile := KeyPath(c.Dir, "")
	moved := Config{Dir: c.Dir, Database: pgtest.Start(t).URL}
	server := launch(t, c)
	must(t, server.failure)
	stale := backUp(t, dial(t, server.Config), keyFile)
	must(t, setSecret(t.Context(), dial(t, server.Config), "late"))
	must(t, server.stop())
	_, err := RestoreDatabase(t.Context(), moved.Database, stale, false)
	must(t, err)
	refusedWith(t, launch(t, moved).failure, "lacks a change", "secret.set", "take a new backup")

	server = launch(t, c)
	must(t, server.failure)
	fresh := backUp(t, dial(t, server.Config), keyFile)
	must(t, server.stop())
	_, err = RestoreDatabase(t.Context(), moved.Database, fresh, true)
	must(t, err)

	drill := Config{Dir: t.TempDir(), Database: moved.Database, KeyFile: keyFile}
	_, err = RestoreFolder(t.Context(), drill.Dir, fresh, false)
	must(t, err)
	hasSecret(t, launch(t, moved), "late")
	refusedWith(t, launch(t, drill).failure, "is a restored store", "unset BELAY_DB")
}
