package cell

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"
)

// tombstonesPerFile bounds each of the two files. When the newer is full, it replaces the older.
const tombstonesPerFile = 50_000

// tombstones remembers the IDs that the cell has spawned and the keys of the tasks that it has run, after their
// markers have gone. A store that has gone back asks for them again.
type tombstones struct {
	path string
	// writing orders the appends, and mu guards the sets, so that no reader waits for the disk.
	writing      sync.Mutex
	mu           sync.Mutex
	newer, older map[string]bool
}

func openTombstones(path string) (*tombstones, error) {
	t := &tombstones{path: path, newer: map[string]bool{}, older: map[string]bool{}}
	for path, names := range map[string]map[string]bool{path: t.newer, path + ".old": t.older} {
		text, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for name := range strings.FieldsSeq(string(text)) {
			names[name] = true
		}
	}
	return t, nil
}

func (t *tombstones) has(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.newer[name] || t.older[name]
}

// add returns once the name is on the disk.
func (t *tombstones) add(name string) error {
	file, err := t.append(name)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (t *tombstones) append(name string) (*os.File, error) {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.mu.Lock()
	full := len(t.newer) >= tombstonesPerFile
	if full {
		t.older, t.newer = t.newer, map[string]bool{}
	}
	t.newer[name] = true
	t.mu.Unlock()
	if full {
		if err := os.Rename(t.path, t.path+".old"); err != nil {
			return nil, err
		}
	}
	file, err := os.OpenFile(t.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// The break comes first, so that a line which a crash has torn spoils no other.
	if _, err := file.WriteString("\n" + name); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
