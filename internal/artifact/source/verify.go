package source

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/artifact/archive"
	"github.com/belay-run/belay/internal/core/model"
)

// InvalidArchiveError says that an archive is not the one that was named, or is not fit to unpack.
type InvalidArchiveError struct{ Cause error }

func (e *InvalidArchiveError) Error() string { return e.Cause.Error() }

// Verify reads a gzipped archive to its end, and no further than want's size allows. Its error is the
// reader's, the context's or an *InvalidArchiveError.
func Verify(ctx context.Context, packed io.Reader, want *model.Source) error {
	from := &errorRecorder{from: packed}
	// No compressor adds this much.
	err := verify(ctx, io.LimitReader(from, want.Size+want.Size/100+1<<10), want)
	if err == nil {
		if _, more := io.ReadFull(from, make([]byte, 1)); more == nil {
			err = errors.New("the archive is larger with compression than without")
		}
	}
	switch {
	case from.err != nil:
		return from.err
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return &InvalidArchiveError{err}
	}
}

func verify(ctx context.Context, packed io.Reader, want *model.Source) error {
	unpacked, err := gzip.NewReader(packed)
	if err != nil {
		return errors.New("the archive is not gzipped")
	}
	read := newDigester()
	plain := &errorRecorder{from: unpacked}
	err = archive.CheckTar(ctx, io.TeeReader(io.LimitReader(plain, want.Size+1), read), Limits())
	switch got := read.source(); {
	case plain.err != nil:
		return fmt.Errorf("the archive is damaged: %w", plain.err)
	case got.Size > want.Size:
		return fmt.Errorf("the archive is longer than the %d bytes that were announced", want.Size)
	case err == nil && !proto.Equal(got, want):
		return fmt.Errorf("the archive has the digest %s and %d bytes, not %s and %d",
			got.Short(), got.Size, want.Short(), want.Size)
	}
	return err
}

// errorRecorder records a reader's error, since the readers above it replace that with their own.
type errorRecorder struct {
	from io.Reader
	err  error
}

func (w *errorRecorder) Read(buffer []byte) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	n, err := w.from.Read(buffer)
	if err != io.EOF { // One that only wraps it is a failure.
		w.err = err
	}
	return n, err
}
