// Package logs keeps what instances write, by line and with times, and reads it back merged.
//
// One process writes a folder, through a Store, and any number read it with no lock. The folder is
// bounded, and a writer never waits for a reader or for room: it drops lines, and says so in the log.
package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MaxLine is the most bytes in a line. A longer one is split.
const MaxLine = 16 << 10

// A log is a folder of numbered segments. Each line of a segment is a time, "out" or "err", and the text.
const (
	timeLayout  = "2006-01-02T15:04:05.000000000Z"
	stdoutLabel = " out "
	stderrLabel = " err "
	headerSize  = len(timeLayout) + len(stdoutLabel)
	maxRecord   = headerSize + MaxLine + 1
)

// Source is the instance that a log belongs to. No field holds a slash, and Instance holds no dot.
type Source struct {
	App      string `json:"app"`
	Index    int32  `json:"index"`
	Instance string `json:"instance"`
}

// Line is one line of output, without its end.
type Line struct {
	Source
	Time   time.Time
	Stderr bool
	Text   []byte
}

// Name is a file name that ParseName reads.
func (s Source) Name() string { return fmt.Sprintf("%s.%d.%s", s.App, s.Index, s.Instance) }

// ParseName reads a Source's Name.
func ParseName(name string) (Source, bool) {
	parts := strings.Split(name, ".")
	n := len(parts)
	if n < 3 {
		return Source{}, false
	}
	index, err := strconv.ParseInt(parts[n-2], 10, 32)
	return Source{strings.Join(parts[:n-2], "."), int32(index), parts[n-1]}, err == nil
}

func listSources(dir string) ([]Source, error) {
	entries, err := os.ReadDir(dir)
	var sources []Source
	for _, entry := range entries {
		if source, ok := ParseName(entry.Name()); ok {
			sources = append(sources, source)
		}
	}
	return sources, err
}

func segmentPath(log string, number int) string {
	return filepath.Join(log, fmt.Sprintf("%08d.log", number))
}

// listSegments gives a log's segment numbers in order. A log that has been removed has none.
func listSegments(log string) []int {
	entries, _ := os.ReadDir(log)
	var numbers []int
	for _, entry := range entries {
		if number, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), ".log")); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

func header(at time.Time, stderr bool) []byte {
	stamp := at.UTC().AppendFormat(make([]byte, 0, headerSize), timeLayout)
	if stderr {
		return append(stamp, stderrLabel...)
	}
	return append(stamp, stdoutLabel...)
}

// parseRecord fails on what a power cut may leave in a file.
func parseRecord(record []byte) (Line, bool) {
	if len(record) < headerSize {
		return Line{}, false
	}
	at, err := time.Parse(time.RFC3339Nano, string(record[:len(timeLayout)]))
	label := string(record[len(timeLayout):headerSize])
	line := Line{Time: at, Stderr: label == stderrLabel, Text: record[headerSize:]}
	return line, err == nil && (line.Stderr || label == stdoutLabel)
}
