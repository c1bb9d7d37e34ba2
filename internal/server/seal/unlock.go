package seal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// KeyStore is the part of a store that remembers which key it is sealed with.
type KeyStore interface {
	// KeyID is empty for a new store.
	KeyID(ctx context.Context) (string, error)
	// ClaimKey gives the store a key if it has none, and returns the ID of the one that it has afterwards.
	ClaimKey(ctx context.Context, id string) (string, error)
}

// KeyFile is a key file as it was found, before any store is touched.
type KeyFile struct {
	path string
	// key is nil if the file is missing.
	key *Key
}

// Find reads a key file that may be missing.
func Find(path string) (KeyFile, error) {
	key, err := ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return KeyFile{path, key}, err
}

// Unlock returns the key if it is the store's. A new store takes the first key that it is offered, for which
// a missing file is created. A refusal changes nothing.
func (f KeyFile) Unlock(ctx context.Context, store KeyStore) (*Key, error) {
	wanted, err := store.KeyID(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask the store for its key's ID: %w", err)
	}
	key := f.key
	created := false
	if key == nil && wanted == "" {
		key, err = createFile(f.path)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("cannot create the key file %s: %w; name another with --key-file",
				f.path, withoutPath(err))
		}
		created = err == nil
	}
	if key == nil {
		// A server that shares the path may have made it just now.
		key, err = ReadFile(f.path)
		if errors.Is(err, fs.ErrNotExist) && wanted != "" {
			return nil, f.missing("the store", wanted)
		} else if err != nil {
			return nil, err
		}
	}
	if wanted == "" {
		// After an error the store may depend on the file, so it stays.
		wanted, err = store.ClaimKey(ctx, key.id)
		if err != nil {
			return nil, fmt.Errorf("give the store its key's ID: %w", err)
		}
	}

	switch {
	case wanted == key.id:
		return key, nil
	case created:
		return nil, errors.Join(f.missing("the store", wanted), os.Remove(f.path))
	default:
		return nil, f.wrong(key, "the store", wanted)
	}
}

// For returns the key if it is the one that something, such as "the backup", is sealed with.
func (f KeyFile) For(what, wanted string) (*Key, error) {
	switch {
	case f.key == nil:
		return nil, f.missing(what, wanted)
	case f.key.id != wanted:
		return nil, f.wrong(f.key, what, wanted)
	default:
		return f.key, nil
	}
}

const advice = "copy the cluster's key file there, or name it with --key-file"

func (f KeyFile) missing(what, wanted string) error {
	return fmt.Errorf("the key file %s is missing, and %s is encrypted with the key %s; %s",
		f.path, what, wanted, advice)
}

func (f KeyFile) wrong(found *Key, what, wanted string) error {
	return fmt.Errorf("the key file %s is the wrong one: it holds the key %s, and %s is encrypted with the key %s; %s",
		f.path, found.id, what, wanted, advice)
}
