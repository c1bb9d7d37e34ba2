// Package backup is the format of a backup file, which is the same for every database.
//
// Without the key, a file can be checked for damage and summed up. With it, a file opens only if no record or
// event was changed, added or left out. The values stay sealed as they were in the store.
//
// It imports state and seal, and does no I/O beyond the reader that it is given.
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

// A file is the line "belay backup VERSION LENGTH", a body of that many bytes, and the SHA-256 of both.
// Every later version must start with the same three words.
const (
	// Magic starts every backup.
	Magic   = "belay backup "
	version = 1
)

// The errors of this package follow a file's name in a sentence.
var (
	errNoBackup = errors.New("is not a belay backup")
	errDamaged  = errors.New("is damaged")
)

func wrap(body []byte) []byte {
	file := append(fmt.Appendf(nil, "%s%d %d\n", Magic, version, len(body)), body...)
	sum := sha256.Sum256(file)
	return append(file, sum[:]...)
}

// unwrap reads no further than the first line allows, so a wrong path costs little.
func unwrap(r io.Reader) ([]byte, error) {
	in := bufio.NewReader(r)
	first, err := in.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	line := string(first)
	length, err := parseFirstLine(line)
	if err != nil {
		return nil, err
	}
	rest, err := io.ReadAll(io.LimitReader(in, length+sha256.Size+1))
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	if missing := length + sha256.Size - int64(len(rest)); missing > 0 {
		return nil, fmt.Errorf("is cut short: its last %d bytes are missing", missing)
	}
	sum := sha256.New()
	sum.Write([]byte(line))
	sum.Write(rest[:length])
	if !bytes.Equal(sum.Sum(nil), rest[length:]) {
		return nil, fmt.Errorf("%w: its checksum does not match", errDamaged)
	}
	return rest[:length], nil
}

func parseFirstLine(line string) (length int64, _ error) {
	rest, ours := strings.CutPrefix(line, Magic)
	switch {
	case line == "":
		return 0, errors.New("is empty")
	case !ours:
		return 0, errNoBackup
	case !strings.HasSuffix(rest, "\n"):
		return 0, errors.New("is cut short in its first line")
	}
	format, size, _ := strings.Cut(strings.TrimSuffix(rest, "\n"), " ")
	found, badFormat := strconv.ParseUint(format, 10, 32)
	if badFormat == nil && found > version {
		return 0, fmt.Errorf("is in format %d, from a newer belay, and this one reads up to format %d; run the newer belay", found, version)
	}
	length, badSize := strconv.ParseInt(size, 10, 64)
	if found != version || badSize != nil || length < 0 || length > math.MaxInt64/2 {
		return 0, fmt.Errorf("%w in its first line", errDamaged)
	}
	return length, nil
}
