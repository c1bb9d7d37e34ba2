package server

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/server/sqlstore"
)

// This file keeps a server whose store has been lost from making a new cluster in its place.

const newClusterAdvice = "To make a new cluster on purpose, give a new --data-dir"

// clusterEvidence names a file that shows that a data folder's server has had a cluster, or is empty. A server writes
// these only once the cluster is stored, so a first start that was interrupted leaves neither.
func clusterEvidence(dir string) string {
	for _, name := range []string{AuthorityFile, client.ConfigFile} {
		if path := filepath.Join(dir, name); hasContent(path) {
			return path
		}
	}
	return ""
}

func hasContent(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() > 0
}

// checkFileNotLost refuses a SQLite store that is damaged, or that has no cluster though its folder has had one.
func checkFileNotLost(ctx context.Context, dir string) error {
	path := filepath.Join(dir, StoreFile)
	evidence := clusterEvidence(dir)
	if log := path + "-wal"; evidence == "" && hasContent(log) && !hasContent(path) {
		evidence = log
	}
	if evidence == "" {
		return nil
	}
	holds, err := sqlstore.SQLiteHoldsCluster(ctx, path)
	if holds || err != nil {
		return err
	}
	return fmt.Errorf("the store %s is missing or empty, but %s shows that this folder has had a cluster; "+
		"nothing was changed\n%s", path, evidence, adviceForFile(dir))
}

// adviseOnDamage adds the way out to an error that says that the SQLite store is damaged.
func adviseOnDamage(err error, dir string) error {
	if !sqlstore.Damaged(err) {
		return err
	}
	return fmt.Errorf("%w\n%s", err, adviceForFile(dir))
}

func adviceForFile(dir string) string {
	return fmt.Sprintf("Put the store back, or move any %s* out of the folder "+
		"and run `belay restore BACKUP --data-dir %s`. %s", StoreFile, dir, newClusterAdvice)
}

// checkDatabaseNotLost refuses a PostgreSQL database that has no cluster, if the data folder has had one.
func checkDatabaseNotLost(ctx context.Context, dir string, store *sqlstore.Postgres) error {
	evidence := clusterEvidence(dir)
	if evidence == "" {
		return nil
	}
	holds, err := store.HoldsCluster(ctx)
	if holds || err != nil {
		return err
	}
	return fmt.Errorf("%s holds no cluster, but %s shows that this folder has had one; nothing was changed\n"+
		"Check the URL, or run `belay restore BACKUP --db URL` on an empty database. %s",
		store, evidence, newClusterAdvice)
}
