package logs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// position lies between two records of a log.
type position struct {
	segment int
	offset  int64
}

// cursor walks a log in one direction at a time. It holds no file open, so a query may span any number of
// logs, and a slow reader keeps no disk space in use.
type cursor struct {
	source Source
	dir    string
	// segments and size, which is that of the last one, are the log's extent at the last refresh.
	segments []int
	size     int64

	at position
	// buffer holds bytes after at, or before it when walking back.
	buffer []byte
	// missed says that segments were removed before the cursor reached them.
	missed bool
}

func newCursor(dir string, source Source) *cursor {
	return &cursor{source: source, dir: filepath.Join(dir, source.Name())}
}

// refresh takes in what has been written since the last call.
func (c *cursor) refresh() error {
	for {
		c.segments = listSegments(c.dir)
		c.size = 0
		if len(c.segments) == 0 {
			return nil
		}
		info, err := os.Stat(segmentPath(c.dir, c.end().segment))
		if err == nil {
			c.size = info.Size()
			return nil
		}
		if !errors.Is(err, fs.ErrNotExist) || slices.Equal(c.segments, listSegments(c.dir)) {
			return err
		}
	}
}

func (c *cursor) start() position {
	if len(c.segments) == 0 {
		return position{}
	}
	return position{segment: c.segments[0]}
}

func (c *cursor) end() position {
	if len(c.segments) == 0 {
		return position{}
	}
	return position{c.segments[len(c.segments)-1], c.size}
}

func (c *cursor) seek(to position) {
	c.at = to
	c.buffer = nil
}

// read returns a fresh slice, so that lines can point into it.
func (c *cursor) read(offset, size int64) ([]byte, error) {
	file, err := os.Open(segmentPath(c.dir, c.at.segment))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, size)
	n, err := file.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// next returns the following line, reading about chunk bytes at a time.
func (c *cursor) next(chunk int64) (Line, bool, error) {
	for {
		record, rest, whole := bytes.Cut(c.buffer, []byte("\n"))
		if !whole {
			if more, err := c.fill(chunk); !more {
				c.buffer = nil
				return Line{}, false, err
			}
			continue
		}
		c.buffer = rest
		c.at.offset += int64(len(record)) + 1
		if line, ok := parseRecord(record); ok {
			line.Source = c.source
			return line, true, nil
		}
	}
}

// fill moves towards the next whole record, and reports whether there may be one.
func (c *cursor) fill(chunk int64) (bool, error) {
	end := c.end()
	if len(c.segments) == 0 || c.at.segment > end.segment {
		return false, nil
	}
	if len(c.buffer) >= maxRecord { // No record is this long.
		c.at.offset += int64(len(c.buffer))
		c.buffer = nil
	}
	size := int64(len(c.buffer)) + max(chunk, int64(len(c.buffer)))
	if c.at.segment == end.segment {
		size = min(size, end.offset-c.at.offset)
		if size <= int64(len(c.buffer)) {
			return false, nil
		}
	}
	data, err := c.read(c.at.offset, size)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		c.missed = true
	case err != nil:
		return false, err
	case len(data) > len(c.buffer):
		c.buffer = data
		return true, nil
	}
	if c.at.segment == end.segment {
		return false, nil
	}
	following := max(c.at.segment+1, c.segments[0])
	c.missed = c.missed || following > c.at.segment+1
	c.seek(position{segment: following})
	return true, nil
}

// previous returns the line before the cursor, and leaves the cursor at its start.
func (c *cursor) previous(chunk int64) (Line, bool, error) {
	for {
		start := wholeLines(c.buffer[:max(len(c.buffer)-1, 0)])
		atStart := int64(len(c.buffer)) == c.at.offset
		if len(c.buffer) == 0 || start == 0 && !atStart && len(c.buffer) <= maxRecord {
			if more, err := c.fillBack(chunk); !more {
				return Line{}, false, err
			}
			continue
		}
		record, whole := bytes.CutSuffix(c.buffer[start:], []byte("\n"))
		c.at.offset -= int64(len(c.buffer) - start)
		c.buffer = c.buffer[:start]
		if line, ok := parseRecord(record); ok && whole {
			line.Source = c.source
			return line, true, nil
		}
	}
}

func (c *cursor) fillBack(chunk int64) (bool, error) {
	if c.at.offset == 0 {
		if c.at.segment <= c.start().segment {
			return false, nil
		}
		info, err := os.Stat(segmentPath(c.dir, c.at.segment-1))
		if err != nil {
			return false, ignoreNotExist(err)
		}
		c.seek(position{c.at.segment - 1, info.Size()})
		return true, nil
	}
	size := min(int64(len(c.buffer))+max(chunk, int64(len(c.buffer))), c.at.offset)
	data, err := c.read(c.at.offset-size, size)
	if err != nil {
		return false, ignoreNotExist(err)
	}
	c.at.offset -= size - int64(len(data)) // Half a line may have been taken back since the refresh.
	c.buffer = data
	return true, nil
}

func ignoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
