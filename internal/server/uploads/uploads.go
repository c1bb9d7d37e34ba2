// Package uploads keeps the archives of sources in the store, as sealed chunks that pass through memory one
// at a time.
//
// An archive gets its record only once it is stored whole and found sound, and loses its chunks only after it has
// lost its record. Chunks without a record are removed, unless this leader is still writing or reading them.
//
// An app may name only a source that it has a claim on, which it gets by an upload or by an offer.
package uploads

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/belay-run/belay/internal/artifact/source"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	chunkBytes = 512 << 10
	// maxUploads bounds the uploads that are being checked, each of which holds a list of its paths. More are
	// refused, and their clients try again.
	maxUploads = 16
)

// Store reads and writes the archives for one leader.
type Store struct {
	blobs  state.Blobs
	key    *seal.Key
	writer *state.Writer
	log    *slog.Logger

	// slots has an element for each upload that is under way.
	slots chan struct{}
	// garbage says that a blob may have been left without a record.
	garbage chan struct{}
	// choosing is held while the blobs to remove are chosen, and while a backup chooses those to keep.
	choosing sync.Mutex

	mu sync.Mutex
	// users counts who is writing or reading each blob.
	users   map[string]int
	damaged map[string]bool
}

// New makes the store of a leader.
func New(blobs state.Blobs, key *seal.Key, writer *state.Writer, log *slog.Logger) *Store {
	return &Store{
		blobs:   blobs,
		key:     key,
		writer:  writer,
		log:     log,
		slots:   make(chan struct{}, maxUploads),
		garbage: make(chan struct{}, 1),
		users:   map[string]int{},
		damaged: map[string]bool{},
	}
}

// use keeps a blob from being chosen for removal until done is called.
func (s *Store) use(blob string) (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users[blob]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.users[blob]--
		if s.users[blob] == 0 {
			delete(s.users, blob)
		}
	}
}

// Offer lets an app name a source for at least the grace period, if the store has it whole for an app that the token
// reaches.
func (s *Store) Offer(
	ctx context.Context, token *model.Token, app string, offered *model.Source,
) (stored bool, _ error) {
	if err := validateOffer(app, offered); err != nil {
		return false, err
	}
	upload := knownUpload(s.writer.Snapshot(), token, offered)
	if upload == nil {
		return false, nil
	}
	if whole, err := s.whole(ctx, upload); !whole {
		return false, err
	}
	return state.Ask(ctx, s.writer, func(tx *state.Tx) (bool, error) {
		upload := knownUpload(tx.Snapshot, token, offered)
		if upload != nil {
			tx.Put(withClaim(upload, app))
		}
		return upload != nil, nil
	})
}

func (s *Store) whole(ctx context.Context, upload *model.Upload) (bool, error) {
	n, err := s.blobs.CountChunks(ctx, upload.Blob)
	if err != nil {
		return false, &state.UnavailableError{Cause: err}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return n == upload.Chunks && !s.damaged[upload.Blob], nil
}

// Put stores a gzipped archive for an app, if it is the offered one and is fit to unpack.
func (s *Store) Put(ctx context.Context, app string, offered *model.Source, packed io.Reader) (err error) {
	if err := validateOffer(app, offered); err != nil {
		return err
	}
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	default:
		return &state.UnavailableError{Cause: fmt.Errorf("%d uploads are under way already", maxUploads)}
	}
	before := s.writer.Snapshot()
	upload := &model.Upload{Digest: offered.Digest, Size: offered.Size, Blob: rand.Text()}
	done := s.use(upload.Blob)
	defer func() {
		done()
		if err != nil || before.Upload(offered.Digest) != nil {
			wait.Poke(s.garbage)
		}
	}()

	chunks := bufio.NewWriterSize(chunkWriter(func(value []byte) error {
		sealed := s.key.SealChunk(state.Chunk{Blob: upload.Blob, Seq: upload.Chunks, Value: value})
		if err := s.blobs.PutChunk(ctx, sealed); err != nil {
			return &state.UnavailableError{Cause: err}
		}
		upload.Chunks++
		return nil
	}), chunkBytes)
	if err := source.Verify(ctx, io.TeeReader(packed, chunks), offered); err != nil {
		return err
	}
	if err := chunks.Flush(); err != nil {
		return err
	}
	// A database that fails over to a replica may lose what it had taken.
	if whole, err := s.whole(ctx, upload); !whole {
		return cmp.Or(err, errLost)
	}
	return s.record(ctx, before.Term(), app, upload)
}

var errLost error = &state.UnavailableError{Cause: errors.New("it has lost a part of the upload")}

// chunkWriter makes chunks of what is written.
type chunkWriter func(value []byte) error

func (put chunkWriter) Write(data []byte) (int, error) {
	for value := range slices.Chunk(data, chunkBytes) {
		if err := put(value); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// DamagedError says that the store no longer has an archive as it was uploaded. It names no app, since the
// users of any that has the archive may see it.
type DamagedError struct{ Digest string }

func (e *DamagedError) Error() string {
	return fmt.Sprintf("the store's copy of the source %.12s is damaged; apply the same folder again to replace it",
		e.Digest)
}

// Get hands on an upload's gzipped archive, piece by piece.
func (s *Store) Get(ctx context.Context, upload *model.Upload, each func([]byte) error) error {
	defer s.use(upload.Blob)()
	for seq := range upload.Chunks {
		_, value, err := s.chunk(ctx, upload, seq)
		if err == nil {
			err = each(value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// chunk returns one as it is stored, and its value.
func (s *Store) chunk(ctx context.Context, upload *model.Upload, seq int32) (c state.Chunk, value []byte, err error) {
	c = state.Chunk{Blob: upload.Blob, Seq: seq}
	c.Value, err = s.blobs.Chunk(ctx, c.Blob, c.Seq)
	if err != nil {
		return c, nil, &ReadError{err}
	}
	value, err = s.key.OpenChunk(c)
	if err == nil {
		return c, value, nil
	}
	if s.writer.Snapshot().Upload(upload.Digest).GetBlob() != upload.Blob {
		return c, nil, &ReadError{errors.New("it was replaced meanwhile")}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damaged[upload.Blob] = true
	return c, nil, &DamagedError{upload.Digest}
}

// ReadError says that an archive could not be read just now.
type ReadError struct{ Cause error }

func (e *ReadError) Error() string { return "cannot read a source from the store: " + e.Cause.Error() }

func (e *ReadError) Unwrap() error { return e.Cause }

// Hold keeps the blobs of the uploads that choose returns, until done is called. Meanwhile chunks yields them
// in order, sealed as they are stored. No blob that has a record during choose is removed before it is held.
func (s *Store) Hold(
	ctx context.Context, choose func() ([]*model.Upload, error),
) (chunks iter.Seq2[state.Chunk, error], done func(), _ error) {
	s.choosing.Lock()
	defer s.choosing.Unlock()
	uploads, err := choose()
	if err != nil {
		return nil, nil, err
	}
	var uses []func()
	for _, upload := range uploads {
		uses = append(uses, s.use(upload.Blob))
	}
	done = func() {
		for _, end := range uses {
			end()
		}
	}
	return func(yield func(state.Chunk, error) bool) {
		for _, upload := range uploads {
			for seq := range upload.Chunks {
				c, _, err := s.chunk(ctx, upload, seq)
				if err != nil {
					err = fmt.Errorf("%s: %w", english.WordSeries(slices.Sorted(maps.Keys(upload.Claims)), "and"), err)
				}
				if !yield(c, err) || err != nil {
					return
				}
			}
		}
	}, done, nil
}
