package firewall

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A cell that was killed, and whose folder was then deleted, never comes back for its table. So each table has a link
// to its cell's folder, by which the machine's other cells can tell.

// updateOwnerLink may fail: the table then only stays until its own cell removes it, or the machine reboots.
func (t *table) updateOwnerLink(exists bool) {
	link := filepath.Join(t.Links, t.name)
	if !exists {
		_ = os.Remove(link)
	} else if os.MkdirAll(t.Links, 0o700) == nil {
		_ = os.Symlink(t.Owner, link)
	}
}

// RemoveAbandoned removes the tables of cells whose folders have gone.
func (f *Firewall) RemoveAbandoned() (failures error) {
	links, _ := os.ReadDir(f.table.Links) // It is not there before the first table.
	other := table{Config: f.table.Config}
	defer other.disconnect()
	for _, link := range links {
		if _, err := os.Stat(filepath.Join(other.Links, link.Name())); errors.Is(err, fs.ErrNotExist) {
			other.name = link.Name()
			other.known = false
			failures = errors.Join(failures, other.apply(nil))
		}
	}
	return failures
}
