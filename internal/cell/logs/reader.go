package logs

import (
	"cmp"
	"container/heap"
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
func Last(dir string, source Source, count int32) ([]Line, error) {
	c := newCursor(dir, source)
	if err := c.refresh(); err != nil {
		return nil, err
	}
	r := &Reader{dir: dir, query: Query{Tail: &count}, cursors: map[Source]*cursor{source: c}}
	if err := r.rewind(); err != nil {
		return nil, err
	}
	var lines []Line
	err := r.Read(func(line Line) error {
		lines = append(lines, line)
		return nil
	})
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
			if belongsToAnother(c.dir, r.query.Owner) {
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

func (r *Reader) chunk() int64 { return min(max(2<<20/int64(len(r.cursors)+1), 1<<10), 32<<10) }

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
	heads := &heads{order: order}
	for _, c := range r.cursors {
		line, ok, err := step(c, r.chunk())
		if err != nil {
			return err
		}
		if ok {
			heads.all = append(heads.all, head{c, line})
		}
	}
	heap.Init(heads)
	for heads.Len() > 0 {
		first := &heads.all[0]
		if more, err := visit(first.cursor, first.line); !more || err != nil {
			return err
		}
		line, ok, err := step(first.cursor, r.chunk())
		if err != nil {
			return err
		}
		first.line = line
		if ok {
			heap.Fix(heads, 0)
		} else {
			heap.Pop(heads)
		}
	}
	return nil
}

type head struct {
	cursor *cursor
	line   Line
}

// heads is a heap of each log's next line.
type heads struct {
	all   []head
	order int
}

func (h *heads) Len() int      { return len(h.all) }
func (h *heads) Swap(i, j int) { h.all[i], h.all[j] = h.all[j], h.all[i] }
func (h *heads) Push(x any)    { h.all = append(h.all, x.(head)) }

func (h *heads) Pop() any {
	last := h.all[len(h.all)-1]
	h.all = h.all[:len(h.all)-1]
	return last
}

func (h *heads) Less(i, j int) bool {
	a, b := &h.all[i].line, &h.all[j].line
	return h.order*cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Instance, b.Instance)) < 0
}
