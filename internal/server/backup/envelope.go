// Package backup is the format of a backup file, which is the same for every database.
//
// Without the key, a file can be checked for damage and summed up. With it, a file opens only if no record,
// event or chunk was changed, added or left out. The values stay sealed as they were in the store.
//
// It does no I/O beyond the readers and writers that it is given. Write and Open load the records as a server would, so
// their caller must import every package that registers a kind of record, as package server does.
package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// A file starts with the line "belay backup VERSION LENGTH", a body of that many bytes, and the SHA-256 of both.
// Every later version must start with the same three words.
const (
	// Magic starts every backup.
	Magic = "belay backup "
	// plainFormat ends there. It is written for a store without uploads.
	plainFormat = 1
	// sourcesFormat goes on with the uploads' chunks.
	sourcesFormat = 2
)

// The errors of this package follow a file's name in a sentence.
var (
	errNoBackup  = errors.New("is not a belay backup")
	errDamaged   = errors.New("is damaged")
	errChecksum  = fmt.Errorf("%w: its checksum does not match", errDamaged)
	errMalformed = fmt.Errorf("%w: its parts do not add up", errDamaged)
	errAltered   = fmt.Errorf("%w: it was altered after it was written", errDamaged)
)

func wrap(format uint64, body []byte) []byte {
	file := append(fmt.Appendf(nil, "%s%d %d\n", Magic, format, len(body)), body...)
	sum := sha256.Sum256(file)
	return append(file, sum[:]...)
}

// envelope is the start of a file, or in format 1 all of it.
type envelope struct {
	format uint64
	body   []byte
	// size counts its first line and its checksum too.
	size int64
}

// unwrap reads no further than the first line allows, so a wrong path costs little.
func unwrap(in *bufio.Reader) (envelope, error) {
	first, err := in.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return envelope{}, fmt.Errorf("cannot be read: %w", err)
	}
	line := string(first)
	format, length, err := parseFirstLine(line)
	if err != nil {
		return envelope{}, err
	}
	rest, err := io.ReadAll(io.LimitReader(in, length+sha256.Size))
	if err != nil {
		return envelope{}, fmt.Errorf("cannot be read: %w", err)
	}
	switch missing := length + sha256.Size - int64(len(rest)); {
	case missing > 0 && format == plainFormat:
		return envelope{}, fmt.Errorf("is cut short: its last %d bytes are missing", missing)
	case missing > 0:
		return envelope{}, errors.New("is cut short before its sources")
	}
	sum := sha256.New()
	sum.Write([]byte(line))
	sum.Write(rest[:length])
	if !bytes.Equal(sum.Sum(nil), rest[length:]) {
		return envelope{}, errChecksum
	}
	return envelope{format, rest[:length], int64(len(line) + len(rest))}, nil
}

func parseFirstLine(line string) (format uint64, length int64, _ error) {
	rest, ours := strings.CutPrefix(line, Magic)
	switch {
	case line == "":
		return 0, 0, errors.New("is empty")
	case !ours:
		return 0, 0, errNoBackup
	case !strings.HasSuffix(rest, "\n"):
		return 0, 0, errors.New("is cut short in its first line")
	}
	number, size, _ := strings.Cut(strings.TrimSuffix(rest, "\n"), " ")
	format, badFormat := strconv.ParseUint(number, 10, 32)
	if badFormat == nil && format > sourcesFormat {
		return 0, 0, fmt.Errorf("is in format %d, from a newer belay, and this one reads up to format %d; "+
			"run the newer belay", format, sourcesFormat)
	}
	length, badSize := strconv.ParseInt(size, 10, 64)
	if badFormat != nil || format < plainFormat || badSize != nil || length < 0 || length > math.MaxInt64/2 {
		return 0, 0, fmt.Errorf("%w in its first line", errDamaged)
	}
	return format, length, nil
}
