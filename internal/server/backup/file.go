package backup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/dustin/go-humanize/english"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/state"
)

// A body is two strings: the contents, and their SHA-256 sealed for this place.
var proofPlace = []byte("backup")

// Write writes the file for a store's image, once it is sure that a server could start from it. The image's
// chunks are those of its Uploads, in order.
func Write(ctx context.Context, to io.Writer, key *seal.Key, image state.Image, taken time.Time) error {
	if err := check(ctx, key, image); err != nil {
		return fmt.Errorf("the store is not fit to back up: %w", err)
	}
	_, err := to.Write(encode(key, image, taken))
	if err != nil || formatOf(image) == plainFormat {
		return err
	}
	return writeChunks(to, image.Chunks)
}

func formatOf(image state.Image) uint64 {
	if countUploads(image) == 0 {
		return plainFormat
	}
	return sourcesFormat
}

func encode(key *seal.Key, image state.Image, taken time.Time) []byte {
	contents := encodeContents(image, taken)
	digest := sha256.Sum256(contents)
	return wrap(formatOf(image),
		protowire.AppendBytes(protowire.AppendBytes(nil, contents), key.Seal(proofPlace, digest[:])))
}

// File is a backup that is whole, as far as can be told without its key.
type File struct {
	// Taken is by the server's clock.
	Taken time.Time

	image  state.Image
	digest [sha256.Size]byte
	proof  []byte
	// chunksAt is where the envelope ends.
	chunksAt int64
}

// Read reads a backup to its end. Its errors are worded to follow the file's name.
func Read(r io.Reader) (*File, error) {
	in := bufio.NewReader(r)
	f, err := readStart(in)
	if err != nil {
		return nil, err
	}
	if formatOf(f.image) == sourcesFormat {
		for _, err := range readValues(in) {
			if err != nil {
				return nil, err
			}
		}
	}
	if _, err := in.ReadByte(); err == nil {
		return nil, errChecksum
	}
	return f, nil
}

// readStart reads all that comes before the sources.
func readStart(in *bufio.Reader) (*File, error) {
	start, err := unwrap(in)
	if err != nil {
		return nil, err
	}
	parts := fieldReader{rest: start.body}
	contents := parts.bytes()
	f := &File{digest: sha256.Sum256(contents), proof: parts.bytes(), chunksAt: start.size}
	var ok bool
	f.image, f.Taken, ok = decodeContents(contents)
	if !ok || !parts.whole() || start.format != formatOf(f.image) {
		return nil, errMalformed
	}
	return f, nil
}

// KeyID names the key that opens it.
func (f *File) KeyID() string { return f.image.KeyID }

// String says how much it holds.
func (f *File) String() string {
	parts := []string{english.Plural(len(f.image.Rows), "record", ""), english.Plural(len(f.image.Events), "event", "")}
	if n := countUploads(f.image); n > 0 {
		parts = append(parts, english.Plural(n, "source", ""))
	}
	return english.WordSeries(parts, "and")
}

// Open returns the image, still sealed, if it is as it was written and this belay could start from it. Its
// errors are worded to follow the file's name. The image's chunks stay in the file, and are checked again
// whenever they are read.
func (f *File) Open(ctx context.Context, key *seal.Key, reopen Reopen) (state.Image, error) {
	if digest, err := key.Open(proofPlace, f.proof); err != nil || !bytes.Equal(digest, f.digest[:]) {
		return state.Image{}, errAltered
	}
	if err := check(ctx, key, f.image); err != nil {
		return state.Image{}, fmt.Errorf("cannot be restored: %w", err)
	}
	image := f.image
	uploads, err := Uploads(key, image)
	if len(uploads) == 0 {
		return image, err
	}
	image.Chunks = chunksOf(reopen, f.chunksAt, key, uploads)
	for _, err := range image.Chunks {
		if err != nil {
			return state.Image{}, err
		}
	}
	return image, nil
}

func check(ctx context.Context, key *seal.Key, image state.Image) error {
	for i, sealed := range image.Events {
		seq := image.EventsAfter() + 1 + uint64(i)
		event, err := key.OpenEvent(sealed)
		if err != nil {
			return fmt.Errorf("event %d is damaged: %w", seq, err)
		}
		if event.Seq != seq {
			return fmt.Errorf("event %d stands where %d should", event.Seq, seq)
		}
	}
	_, err := state.Open(ctx, key.Store(dryRunStore{image}), slog.New(slog.DiscardHandler))
	return err
}

// dryRunStore is a store that a writer can load, and that keeps nothing.
type dryRunStore struct{ image state.Image }

func (r dryRunStore) Take(_ context.Context, each func(state.Row) error) (state.Head, error) {
	for _, row := range r.image.Rows {
		if err := each(row); err != nil {
			return state.Head{}, err
		}
	}
	return r.image.Head, nil
}

func (dryRunStore) Commit(context.Context, state.Batch) error { return nil }

func (dryRunStore) Events(context.Context, uint64, int) ([][]byte, error) { return nil, nil }
