package source

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// Progress is told how many of a tree's bytes have been read so far.
type Progress func(done int64)

// Hash reads the files, and returns what names their archive. The folder was like that at one moment.
func (t *Tree) Hash(ctx context.Context, progress Progress) (*model.Source, error) {
	source, err := t.write(ctx, io.Discard, progress)
	if err != nil {
		return nil, err
	}
	again, err := t.scan(ctx)
	if err != nil {
		return nil, err
	}
	if path := firstDifference(t.entries, again.entries); path != "" {
		return nil, changedError(path)
	}
	return source, nil
}

func firstDifference(before, after []entry) (path string) {
	if len(before) > len(after) {
		before, after = after, before
	}
	for i, e := range after {
		if i == len(before) || e != before[i] {
			return e.path
		}
	}
	return ""
}

// Pack reads the files again and writes their archive, gzipped. It fails unless that is what Hash returned.
func (t *Tree) Pack(ctx context.Context, hashed *model.Source, to io.Writer, progress Progress) error {
	packed, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // Only a wrong level fails.
	source, err := t.write(ctx, packed, progress)
	if err != nil {
		return err
	}
	if !proto.Equal(source, hashed) {
		return errors.New("a file changed while the folder was being read; " +
			"let whatever writes there finish and try again")
	}
	return packed.Close()
}

// digester takes the digest and the size of an archive.
type digester struct {
	sum  hash.Hash
	size int64
}

func newDigester() *digester { return &digester{sum: sha256.New()} }

func (d *digester) Write(data []byte) (int, error) {
	d.size += int64(len(data))
	return d.sum.Write(data)
}

func (d *digester) source() *model.Source {
	return &model.Source{Digest: hex.EncodeToString(d.sum.Sum(nil)), Size: d.size}
}

// write must give the same bytes in every version of belay, or an upgrade would restart every app at its next apply.
func (t *Tree) write(ctx context.Context, to io.Writer, progress Progress) (*model.Source, error) {
	written := newDigester()
	out := tar.NewWriter(io.MultiWriter(written, to))
	buffer := make([]byte, 256<<10)
	var done int64
	for _, e := range t.entries {
		if err := out.WriteHeader(e.header()); err != nil {
			return nil, err
		}
		if !e.kind.IsRegular() {
			continue
		}
		err := t.read(ctx, e, buffer, func(data []byte) error {
			_, err := out.Write(data)
			done += int64(len(data))
			progress(done)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if err := out.Close(); err != nil {
		return nil, err
	}
	return written.source(), nil
}

func (e entry) header() *tar.Header {
	// GNU's format takes names of any length and in any encoding.
	h := &tar.Header{Format: tar.FormatGNU, Name: e.path, Mode: 0o755, ModTime: time.Unix(0, 0)}
	switch e.kind {
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
		h.Name = e.path + "/"
	case fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
		h.Linkname = e.target
	default:
		h.Typeflag = tar.TypeReg
		h.Size = e.size
		if !e.executable {
			h.Mode = 0o644
		}
	}
	return h
}

// read hands on a file's content, and fails unless the file is still the one that was found.
func (t *Tree) read(ctx context.Context, e entry, buffer []byte, each func([]byte) error) error {
	// It may have become a link or a pipe.
	file, err := os.OpenFile(t.absolute(e.path), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ELOOP) {
		return changedError(e.path)
	}
	if err != nil {
		return unreadableError(e.path, err)
	}
	defer file.Close()
	same := func() error {
		if info, err := file.Stat(); err != nil || versionOf(info) != e.fileVersion {
			return changedError(e.path)
		}
		return ctx.Err()
	}
	if err := same(); err != nil {
		return err
	}
	for left := e.size; left > 0; {
		n, failure := io.ReadFull(file, buffer[:min(left, int64(len(buffer)))])
		if err := same(); err != nil {
			return err
		}
		if failure != nil {
			return unreadableError(e.path, failure)
		}
		if err := each(buffer[:n]); err != nil {
			return err
		}
		left -= int64(n)
	}
	return nil
}
