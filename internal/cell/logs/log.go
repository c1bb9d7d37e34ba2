package logs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
	"unicode/utf8"
)

// Log takes the output of one instance.
type Log struct {
	store  *Store
	source Source

	mu      sync.Mutex
	file    *os.File // Nil until the segment has its first line.
	segment segment
	last    time.Time
	// unfinished holds the start of a line, for stdout and for stderr.
	unfinished [2][]byte
	dropped    int
	dropCause  error
}

// An idle log holds no buffer.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Write takes the next bytes of one stream.
func (l *Log) Write(stderr bool, data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.write(stderr, data, false)
}

// Close ends the log, keeping last lines that have no end.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.write(false, nil, true)
	l.write(true, nil, true)
	if l.file != nil {
		_ = l.file.Close()
	}
	l.store.ended(l.source, l.segment)
}

func (l *Log) write(stderr bool, data []byte, final bool) {
	unfinished := &l.unfinished[0]
	if stderr {
		unfinished = &l.unfinished[1]
	}
	if len(*unfinished) > 0 {
		data = append(*unfinished, data...)
	}
	// Readers merge by time, so a line's time does not follow a small step back of the clock. It follows a large one,
	// or all lines would have the same wrong time until the clock caught up.
	if now := time.Now().Round(0); now.After(l.last) || l.last.Sub(now) > time.Minute {
		l.last = now
	}
	prefix := header(l.last, stderr)
	records := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(records)
	for more := true; more; {
		records.Reset()
		for records.Len() < 64<<10 {
			var text []byte
			text, data, more = cutLine(data, final)
			if !more {
				break
			}
			records.Write(prefix)
			records.Write(text)
			records.WriteByte('\n')
		}
		l.appendOrDrop(records.Bytes())
	}
	*unfinished = append([]byte(nil), data...)
}

// cutLine takes the first line off data, if it is complete, too long, or the last.
func cutLine(data []byte, final bool) (text, rest []byte, ok bool) {
	const longest = MaxLine + len("\r\n")
	if end := bytes.IndexByte(data[:min(len(data), longest)], '\n'); end >= 0 {
		text = bytes.TrimSuffix(data[:end], []byte("\r"))
		if len(text) <= MaxLine {
			return text, data[end+1:], true
		}
	} else if len(data) == 0 || len(data) < longest && !final {
		return nil, data, false
	}
	if len(data) <= MaxLine {
		return data, nil, true
	}
	end := MaxLine
	for back := range utf8.UTFMax {
		if utf8.RuneStart(data[MaxLine-back]) {
			end -= back
			break
		}
	}
	return data[:end], data[end:], true
}

// appendOrDrop stores records, or counts them as dropped.
func (l *Log) appendOrDrop(records []byte) {
	if l.dropped > 0 {
		notice := fmt.Appendf(header(l.last, true), "belay: %d lines were dropped here: %v\n", l.dropped, l.dropCause)
		if _, err := l.append(notice); err == nil {
			l.dropped = 0
		}
	}
	if l.dropped == 0 {
		var err error
		records, err = l.append(records)
		if err != nil {
			l.dropCause = err
			if failure, ok := errors.AsType[*os.PathError](err); ok {
				l.dropCause = failure.Err
			}
		}
	}
	l.dropped += bytes.Count(records, []byte("\n"))
}

// append returns the records that it could not write.
func (l *Log) append(records []byte) ([]byte, error) {
	for len(records) > 0 {
		room := max(l.store.limits.SegmentSize-l.segment.size, 0)
		fits := wholeLines(records[:min(int64(len(records)), room)])
		if fits == 0 && l.segment.size > 0 {
			_ = l.file.Close()
			l.store.rotated(l.source, l.segment)
			l.file = nil
			l.segment = segment{number: l.segment.number + 1}
			continue
		}
		if fits == 0 {
			fits = bytes.IndexByte(records, '\n') + 1
		}
		if err := l.open(); err != nil {
			return records, err
		}
		n, err := l.file.Write(records[:fits])
		n = wholeLines(records[:n])
		l.segment.size += int64(n)
		records = records[n:]
		if err != nil {
			_ = l.file.Truncate(l.segment.size) // Readers never pass half a line, so none has seen it.
			return records, err
		}
	}
	return nil, nil
}

func (l *Log) open() error {
	if l.file != nil {
		return nil
	}
	dir := l.store.path(l.source)
	_ = os.Mkdir(dir, 0o700) // The disk may have been full until now.
	file, err := os.OpenFile(segmentPath(dir, l.segment.number), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	l.file = file
	return err
}

// wholeLines is the length of data without half a line at its end.
func wholeLines(data []byte) int { return bytes.LastIndexByte(data, '\n') + 1 }
