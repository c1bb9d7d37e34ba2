package server

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/backup"
	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/state"
)

// This file keeps a move from SQLite to PostgreSQL from losing a change that was made after the backup.

// CheckMove refuses a backup, meant for PostgreSQL, that lacks a change which the data folder's SQLite store has.
func CheckMove(ctx context.Context, dir, keyPath string, image state.Image) error {
	old, found := readOldSQLite(ctx, dir)
	if !found {
		return nil
	}
	key, err := seal.ReadFile(keyPath)
	if err != nil {
		return err
	}
	return checkMoved(dir, key, old, image, "the backup")
}

// checkFirstSharedStart is CheckMove for a server, since the restore may not have seen this folder, or its last change.
func checkFirstSharedStart(ctx context.Context, dir string, key *seal.Key, store *sqlstore.Postgres) error {
	old, found := readOldSQLite(ctx, dir)
	if !found {
		return nil
	}
	// With BELAY_DB left set, a drill's server would join the cluster that it is a drill for.
	if onHold(key, old) {
		return fmt.Errorf("%s is a restored store, but this server was given %s; "+
			"for a drill unset BELAY_DB, or else move %s* out of the folder",
			filepath.Join(dir, StoreFile), store, StoreFile)
	}
	image, err := store.Image(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", store, err)
	}
	return checkMoved(dir, key, old, image, store.String())
}

// readOldSQLite reads the SQLite store of a data folder that has yet to use PostgreSQL. One that is beyond reading
// counts as none, since that may be the reason for the restore.
func readOldSQLite(ctx context.Context, dir string) (_ state.Image, found bool) {
	if hasContent(filepath.Join(dir, databaseMarker)) {
		return state.Image{}, false
	}
	old, err := sqlstore.SQLiteImage(ctx, filepath.Join(dir, StoreFile))
	return old, err == nil && len(old.Rows) > 0
}

func checkMoved(dir string, key *seal.Key, old, moved state.Image, name string) error {
	change := lostChange(key, old, moved)
	if change == nil || !backup.SameCluster(old, moved) {
		return nil
	}
	return fmt.Errorf("%s lacks a change that %s has: %s at %s; nothing was changed\n"+
		"To keep it, start the server without the URL, take a new backup, and restore that with --replace. "+
		"To drop it, move %s* out of the folder",
		name, filepath.Join(dir, StoreFile), change.Type, change.Time.AsTime().Format(time.RFC3339), StoreFile)
}

// lostChange returns the event of the last change that a client made in the old store, if the moved one lacks it.
// A restore keeps events as they are sealed, so equal bytes mean that both have had all up to there.
func lostChange(key *seal.Key, old, moved state.Image) *model.Event {
	for _, sealed := range slices.Backward(old.Events) {
		event, err := key.OpenEvent(sealed)
		if err != nil || !madeByClient(event) {
			continue
		}
		dropped := event.Seq <= moved.EventsAfter()
		kept := !dropped && event.Seq <= moved.Head.EventSeq
		if dropped || kept && bytes.Equal(moved.Events[event.Seq-moved.EventsAfter()-1], sealed) {
			return nil
		}
		return event
	}
	return nil
}

// madeByClient tells a client's change from what the cluster does by itself, which goes on until the server stops.
// Diego's clients have no token, so theirs are known by their types.
func madeByClient(event *model.Event) bool {
	switch event.Type {
	case "app.created", "app.scaled", "app.routed", "app.deleted", "revision.created":
		return true
	case "task.created":
		return event.App == "" || event.Actor != nil // The others are jobs' runs and releases.
	default:
		return event.Actor.GetToken() != ""
	}
}
