package logs

import (
	"os"
	"path/filepath"
)

// ownerLink is a link in a log whose target is the owner, since a link is written whole or not at all.
const ownerLink = "owner"

// SetOwner says whose log this is, since a deleted app's name may pass to a new app. A log that could not be
// marked is read as anyone's.
func (l *Log) SetOwner(owner string) {
	if owner != "" {
		_ = os.Symlink(owner, filepath.Join(l.store.path(l.source), ownerLink))
	}
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.store.logs[l.source].owner = owner
}

func ownerOf(log string) string {
	marked, _ := os.Readlink(filepath.Join(log, ownerLink))
	return marked
}

func belongsToAnother(log, owner string) bool {
	marked := ownerOf(log)
	return marked != "" && owner != "" && marked != owner
}
