package server

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// databaseMarker says that a data folder's server keeps its store in PostgreSQL. Started without the URL, that
// server would begin a new cluster or take up an old store, and its cells would follow it.
const databaseMarker = "database"

func writeDatabaseMarker(dir, name string) error {
	path := filepath.Join(dir, databaseMarker)
	text := []byte(name + "\n")
	if old, _ := os.ReadFile(path); bytes.Equal(old, text) {
		return nil
	}
	if err := renameio.WriteFile(path, text, 0o600, renameio.WithTempDir(dir)); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func checkNoDatabaseMarker(dir string) error {
	path := filepath.Join(dir, databaseMarker)
	name, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("cannot read %s: %w", path, err)
	default:
		return fmt.Errorf("this data folder's server last used %s; give its URL with --db, --db-file or BELAY_DB, "+
			"or remove %s to use SQLite",
			bytes.TrimSpace(name), path)
	}
}
