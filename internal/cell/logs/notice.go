package logs

import (
	"errors"
	"os"
	"path/filepath"
	"time"
)

// AppendNotice adds a line of belay's own to a log that has ended, unless that is its last line already. The Store
// writes no more to such a log, so another process may do this.
func AppendNotice(dir string, source Source, text string) error {
	text = "belay: " + text
	last, err := Last(dir, source, 1)
	if err != nil {
		return err
	}
	at := time.Now()
	for _, line := range last {
		if string(line.Text) == text {
			return nil
		}
		if line.Time.After(at) { // Readers merge by time.
			at = line.Time
		}
	}
	log, number := filepath.Join(dir, source.Name()), 0
	if numbers := listSegments(log); len(numbers) > 0 {
		number = numbers[len(numbers)-1]
	}
	file, err := os.OpenFile(segmentPath(log, number), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(header(at, true), text+"\n"...))
	return errors.Join(err, file.Close())
}
