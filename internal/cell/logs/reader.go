package logs

import (
	"cmp"
	"slices"
	"time"
)

// Query picks lines.
type Query struct {
	Match func(Source) bool
	// Owner, unless it is empty, leaves out the logs that are marked as another's.
	Owner string
	// Tail is how many of the lines already written to read, from the end. Nil is all.
	Tail *int32
	// Since leaves out the lines up to and at this time.
	Since time.Time
}

// Reader merges logs by time. Its memory follows the number of logs, not their size.
type Reader struct {
	dir     string
	query   Query
	cursors map[Source]*cursor
	watch   *watch
}

// NewReader prepares to read what has been written until now.
func NewReader(dir string, query Query) (*Reader, error) {
	r := &Reader{dir: dir, query: query}
	if err := r.refresh(); err != nil {
		return nil, err
	}
	return r, r.rewind()
}

// Last returns the last lines of one log.
func Last(dir string, source Source, count int) (lines []Line, err error) {
	c := newCursor(dir, source)
	err = c.refresh()
	c.seek(c.end())
	for more := err == nil; more && len(lines) < count; {
		var line Line
		line, more, err = c.previous(maxChunk)
		if more {
			lines = slices.Insert(lines, 0, line)
		}
	}
	return lines, err
}

// refresh takes in new logs and new lines, and lets go of logs that have been removed.
func (r *Reader) refresh() error {
	sources, err := listSources(r.dir)
	if err != nil {
		return err
	}
	cursors := map[Source]*cursor{}
	for _, source := range sources {
		if !r.query.Match(source) {
			continue
		}
		c := r.cursors[source]
		if c == nil {
			c = newCursor(r.dir, source)
			if owner := ownerOf(c.dir); owner != "" && r.query.Owner != "" && owner != r.query.Owner {
				continue
			}
		}
		cursors[source] = c
		if r.watch != nil && !r.watch.changed(c.dir) {
			continue
		}
		if err := c.refresh(); err != nil {
			return err
		}
	}
	r.cursors = cursors
	return nil
}

// maxChunk is the most that a cursor reads at a time.
const maxChunk = 32 << 10

func (r *Reader) chunk() int64 { return min(max(2<<20/int64(len(r.cursors)+1), 1<<10), maxChunk) }

// rewind puts each cursor before its first wanted line, by merging backwards from the end.
func (r *Reader) rewind() error {
	if r.query.Tail == nil && r.query.Since.IsZero() {
		for _, c := range r.cursors {
			c.seek(c.start())
		}
		return nil
	}
	starts := map[Source]position{}
	for source, c := range r.cursors {
		c.seek(c.end())
		// The end may be in the middle of a line that is being written.
		if _, ok, err := c.previous(r.chunk()); err != nil {
			return err
		} else if ok {
			c.seek(c.at)
			if _, _, err := c.next(r.chunk()); err != nil {
				return err
			}
		}
		starts[source] = c.at
		c.seek(c.at)
	}
	var count int32
	err := r.merge(-1, (*cursor).previous, func(c *cursor, line Line) (bool, error) {
		if r.query.Tail != nil && count >= *r.query.Tail || !line.Time.After(r.query.Since) {
			return false, nil
		}
		count++
		starts[c.source] = c.at
		return true, nil
	})
	for source, c := range r.cursors {
		c.seek(starts[source])
	}
	return err
}

// Read hands over, oldest first, the lines that were written before NewReader and have
// not been read. Where lines were removed before their turn, a line from belay says so.
func (r *Reader) Read(each func(Line) error) error {
	return r.merge(1, (*cursor).next, func(c *cursor, line Line) (bool, error) {
		missed := c.missed
		c.missed = false
		if !line.Time.After(r.query.Since) {
			return true, nil
		}
		if missed {
			text := []byte("belay: some lines were removed here before they could be read")
			if err := each(Line{Source: c.source, Time: line.Time, Stderr: true, Text: text}); err != nil {
				return false, err
			}
		}
		return true, each(line)
	})
}

// merge visits lines in the order of time (1) or against it (-1), while visit returns true.
func (r *Reader) merge(
	order int, step func(*cursor, int64) (Line, bool, error), visit func(*cursor, Line) (bool, error),
) error {
	// heads has each log's next line, and ends with the one to visit first.
	var heads []*head
	compare := func(a, b *head) int {
		return order * cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.Instance, a.Instance))
	}
	advance := func(h *head) error {
		line, ok, err := step(h.cursor, r.chunk())
		if ok {
			h.Line = line
			at, _ := slices.BinarySearchFunc(heads, h, compare)
			heads = slices.Insert(heads, at, h)
		}
		return err
	}
	for _, c := range r.cursors {
		if err := advance(&head{cursor: c}); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		h := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		if more, err := visit(h.cursor, h.Line); !more || err != nil {
			return err
		}
		if err := advance(h); err != nil {
			return err
		}
	}
	return nil
}

type head struct {
	Line
	cursor *cursor
}
