package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"
)

var errNoArchive = errors.New("it is not a tar, gzipped tar or zip archive")

type kind int

const (
	special kind = iota
	regular
	folder
	symlink
	hardLink
)

// entry is one member of an archive of any format.
type entry struct {
	name     string
	kind     kind
	mode     fs.FileMode
	modified time.Time
	target   string
	size     uint64
	content  io.Reader
}

// read visits the entries in their order. An entry's content lasts until its visit ends.
func read(ctx context.Context, archive *io.SectionReader, limits Limits, visit func(entry) error) error {
	magic := make([]byte, 4)
	if _, err := archive.ReadAt(magic, 0); err != nil {
		return errNoArchive
	}
	if string(magic) == "PK\x03\x04" || string(magic) == "PK\x05\x06" {
		return readZip(ctx, archive, visit)
	}
	var stream io.Reader = bufio.NewReaderSize(io.NewSectionReader(archive, 0, archive.Size()), 64<<10)
	if bytes.HasPrefix(magic, []byte{0x1f, 0x8b}) {
		var err error
		stream, err = gzip.NewReader(stream)
		if err != nil {
			return damaged(err)
		}
	}
	return readBounded(ctx, stream, limits, visit)
}

func readBounded(ctx context.Context, stream io.Reader, limits Limits, visit func(entry) error) error {
	// Headers and padding can be a bomb too.
	const perEntry = 4 << 10
	bounded := &io.LimitedReader{
		R: contextReader{ctx, stream},
		N: int64(limits.Bytes) + int64(limits.Entries+16)*perEntry,
	}
	err := readTar(ctx, bounded, visit)
	if bounded.N == 0 {
		return limits.tooLarge()
	}
	return err
}

func damaged(err error) error { return fmt.Errorf("the archive is damaged: %w", err) }

func readTar(ctx context.Context, stream io.Reader, visit func(entry) error) error {
	members := tar.NewReader(stream)
	for first := true; ; first = false {
		header, err := members.Next()
		switch {
		case errors.Is(err, io.EOF):
			// gzip's checksum comes last. What follows that is not looked at.
			if _, err := io.Copy(io.Discard, stream); err != nil && !errors.Is(err, gzip.ErrHeader) {
				return damaged(err)
			}
			return nil
		case err != nil && first:
			return errNoArchive
		case err != nil:
			return damaged(err)
		}
		e := entry{
			name:     header.Name,
			mode:     fs.FileMode(header.Mode).Perm(),
			modified: header.ModTime,
			target:   header.Linkname,
		}
		switch header.Typeflag {
		case tar.TypeXGlobalHeader:
			continue
		case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
			e.kind = regular
			e.size = uint64(header.Size)
			e.content = contextReader{ctx, members}
		case tar.TypeDir:
			e.kind = folder
		case tar.TypeSymlink:
			e.kind = symlink
		case tar.TypeLink:
			e.kind = hardLink
		}
		if err := visit(e); err != nil {
			return err
		}
	}
}

func readZip(ctx context.Context, archive *io.SectionReader, visit func(entry) error) error {
	members, err := zip.NewReader(archive, archive.Size())
	if err != nil {
		return damaged(err)
	}
	for _, member := range members.File {
		if err := readZipped(ctx, member, visit); err != nil {
			return err
		}
	}
	return nil
}

func readZipped(ctx context.Context, member *zip.File, visit func(entry) error) error {
	content, err := member.Open()
	if err != nil {
		return damaged(err)
	}
	defer content.Close()
	e := entry{name: member.Name, mode: zipMode(member), modified: member.Modified}
	switch member.Mode().Type() {
	case 0:
		e.kind = regular
		e.size = member.UncompressedSize64
		e.content = contextReader{ctx, content}
	case fs.ModeDir:
		e.kind = folder
	case fs.ModeSymlink:
		target, err := io.ReadAll(io.LimitReader(content, maxPath+1))
		if err != nil {
			return damaged(err)
		}
		e.kind = symlink
		e.target = string(target)
	default:
		e.kind = special
	}
	return visit(e)
}

// zipMode makes up a mode for an archive from a system that has none.
func zipMode(member *zip.File) fs.FileMode {
	const unix, macOS = 3, 19
	switch system := member.CreatorVersion >> 8; {
	case (system == unix || system == macOS) && member.ExternalAttrs>>16 != 0:
		return member.Mode().Perm()
	case member.Mode().IsDir():
		return 0o755
	default:
		return 0o644
	}
}

type contextReader struct {
	ctx  context.Context
	from io.Reader
}

func (s contextReader) Read(buffer []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.from.Read(buffer)
}
