package seal

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay-run/belay/internal/platform/textfile"
)

// maxFileBytes keeps a wrong path, such as a device's, from being read without end.
const maxFileBytes = 64 << 10

const fileComment = `# The key of a belay cluster. Its store and its backups cannot be read without it.
# Keep a copy, apart from the backups.
`

// ReadFile reads a key file. A missing one gives fs.ErrNotExist.
func ReadFile(path string) (*Key, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxFileBytes))
	}
	if err == nil {
		data, err = textfile.Decode(data)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the key file %s: %w", path, withoutPath(err))
	}
	key, err := parse(string(data))
	if err != nil {
		return nil, fmt.Errorf("the key file %s %w; %s", path, err, advice)
	}
	return key, nil
}

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

// parse ignores comments and all spacing, which editors and mail change. Its errors never quote the text.
func parse(text string) (*Key, error) {
	var words []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line, _, _ = strings.Cut(line, "#")
		words = append(words, strings.Fields(line)...)
	}
	if len(words) == 0 {
		return nil, errors.New("is empty")
	}
	for _, decode := range []func(string) ([]byte, error){
		hex.DecodeString, base64.StdEncoding.DecodeString, base64.URLEncoding.DecodeString,
	} {
		if secret, err := decode(strings.Join(words, "")); err == nil && len(secret) == secretSize {
			return NewKey([secretSize]byte(secret)), nil
		}
	}
	return nil, errors.New("holds no key, which is 64 hex digits, or 32 bytes in base64")
}

// createFile makes a key file, whole and synced. If there is one by then it is kept, with fs.ErrExist.
func createFile(path string) (*Key, error) {
	var secret [secretSize]byte
	rand.Read(secret[:])
	draft, err := os.CreateTemp(filepath.Dir(path), ".key")
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(draft, "%s%x\n", fileComment, secret)
	err = errors.Join(err, draft.Sync(), draft.Close())
	if err == nil {
		err = os.Link(draft.Name(), path) // Unlike a rename, it replaces nothing.
	}
	err = errors.Join(err, os.Remove(draft.Name()))
	if err != nil {
		return nil, err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	return NewKey(secret), errors.Join(folder.Sync(), folder.Close())
}
