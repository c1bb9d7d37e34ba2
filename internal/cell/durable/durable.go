// Package durable makes files, and the entries of folders, outlast a power cut.
package durable

import (
	"errors"
	"os"
)

// Sync returns once a file's content, or a folder's entries, are on the disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
