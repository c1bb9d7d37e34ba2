// Package jsonfile keeps a value as JSON in a file that only its owner can read. A reader never sees half a write.
package jsonfile

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Read decodes a file into the value that target points to.
func Read(path string, target any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, target)
}

// Write replaces a file. It does not sync, so use it only for what a reboot makes worthless.
func Write(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	draft := path + ".new"
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// WriteSynced replaces a file so that a power cut leaves the old value or the new one.
func WriteSynced(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(data, '\n'), 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
