package accesslog

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStuckLogDropsAndCountsWhatItCannotQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		var warnings bytes.Buffer
		l := New(writer, slog.New(slog.NewTextHandler(&warnings, nil)))
		l.Add(Entry{})
		synctest.Wait()
		for range queueLength + 7 {
			l.Add(Entry{})
		}
		go l.Close()
		text, _ := io.ReadAll(reader)
		lines := bytes.Count(text, []byte("\n"))
		if lines != queueLength+1 || l.dropped.Load() != 7 || !strings.Contains(warnings.String(), "lines=7") {
			t.Errorf("%d lines were written and %d dropped, with the warnings %q", lines, l.dropped.Load(), &warnings)
		}
	})
}

func TestALogFollowsItsPathThroughARotation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.log")
	synctest.Test(t, func(t *testing.T) {
		f, err := OpenFile(path)
		if err != nil {
			t.Fatal(err)
		}
		l := New(f, slog.New(slog.DiscardHandler))
		l.Add(Entry{Path: "/before\n\x1b"})
		synctest.Wait()
		if err := os.Rename(path, path+".1"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(rotationCheckInterval)
		l.Add(Entry{Path: "/after" + strings.Repeat("x", 1<<20)})
		l.Close()
	})
	for name, want := range map[string]string{path + ".1": `"/before\n\u001b"`, path: `"/afterxxx`} {
		text, _ := os.ReadFile(name)
		if !strings.Contains(string(text), want) || bytes.Count(text, []byte("\n")) != 1 ||
			len(text) > 2*maxFieldLength {
			t.Errorf("%s has %.2000q, want one short line with %s", name, text, want)
		}
	}
}
