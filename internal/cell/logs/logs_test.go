package logs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

var web = Source{"web", 0, "a"}

func open(t *testing.T, dir string, edit func(*Limits)) *Store {
	t.Helper()
	limits := DefaultLimits()
	if edit != nil {
		edit(&limits)
	}
	store, err := OpenStore(dir, limits)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func reader(t *testing.T, dir string, query Query) *Reader {
	t.Helper()
	query.Match = func(Source) bool { return true }
	r, err := NewReader(dir, query)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func read(t *testing.T, r *Reader) (lines []Line) {
	t.Helper()
	if err := r.Read(func(line Line) error {
		lines = append(lines, line)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return lines
}

func texts(lines []Line) (all []string) {
	for _, line := range lines {
		all = append(all, string(line.Text))
	}
	return all
}

func TestLinesDoNotDependOnHowTheyArrive(t *testing.T) {
	full := strings.Repeat("x", MaxLine)
	input := "one\r\n\n\x00\xff\x1b[2J\n" + full + "\r\n" + full + "y\n" + full[1:] + "é" + full + "\nno end"
	want := []string{"one", "", "\x00\xff\x1b[2J", full, full, "y", full[1:], "é" + full[2:], "xx", "no end"}
	for _, size := range []int{7, 1000, MaxLine + 1, len(input)} {
		dir := t.TempDir()
		log := open(t, dir, nil).Log(web)
		for piece := range slices.Chunk([]byte(input), size) {
			log.Write(false, piece)
		}
		log.Close()
		if got := texts(read(t, reader(t, dir, Query{}))); !slices.Equal(got, want) {
			t.Errorf("in pieces of %d: got %.20q", size, got)
		}
	}
}

func TestTailAndSinceAgreeWithReadingAll(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	store := open(t, dir, func(l *Limits) { l.SegmentSize, l.Segments = 50_000, 1000 })
	var logs []*Log
	for i := range 5 {
		logs = append(logs, store.Log(Source{"a.b", int32(i), strconv.Itoa(i)}))
	}
	for i := range 300 {
		pad := strings.Repeat("x", random.IntN(1+random.IntN(MaxLine-10)))
		logs[random.IntN(4)].Write(i%3 == 0, fmt.Appendf(nil, "%d %s\n%d\n", i, pad, i))
	}
	// What a power cut may leave, and a line that is being written.
	for i, rubbish := range []string{
		strings.Repeat("\x00", 3*maxRecord) + "\n", string(header(time.Now(), false)) + "half",
	} {
		if _, err := logs[i].file.WriteString(rubbish); err != nil {
			t.Fatal(err)
		}
	}
	all := read(t, reader(t, dir, Query{}))
	if len(all) != 600 || !slices.IsSortedFunc(all, func(a, b Line) int { return a.Time.Compare(b.Time) }) {
		t.Fatalf("got %d lines, or they are out of order", len(all))
	}
	for _, tail := range []int32{0, 1, 2, 33, 599, 600, 601} {
		got := read(t, reader(t, dir, Query{Tail: &tail}))
		if !slices.Equal(texts(got), texts(all[max(600-tail, 0):])) {
			t.Errorf("tail %d gave %d lines, or others", tail, len(got))
		}
	}
	since := all[401].Time
	want := slices.DeleteFunc(slices.Clone(all), func(line Line) bool { return !line.Time.After(since) })
	if got := read(t, reader(t, dir, Query{Since: since})); !slices.Equal(texts(got), texts(want)) {
		t.Errorf("since gave %d lines, want %d", len(got), len(want))
	}
}

func TestFollowCrossesRotationsAndWriters(t *testing.T) {
	const count = 5000
	dir := t.TempDir()
	small := func(l *Limits) { l.SegmentSize, l.Segments = 2000, count }
	r, first, second := reader(t, dir, Query{Tail: new(int32(0))}), open(t, dir, small), make(chan *Store, 1)
	var writer sync.WaitGroup
	defer writer.Wait()
	write := func(store *Store, from, to int) {
		log := store.Log(web)
		defer log.Close()
		for i := from; i < to; i++ {
			log.Write(false, fmt.Appendln(nil, i))
		}
	}
	writer.Go(func() {
		write(first, 0, count/2)
		if store := <-second; store != nil {
			write(store, count/2, count)
		}
	})
	defer close(second)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	next, done := 0, errors.New("done")
	err := r.Follow(ctx, func(line Line) error {
		if string(line.Text) != strconv.Itoa(next) {
			return fmt.Errorf("got %q", line.Text)
		}
		next++
		switch next {
		case count / 2:
			second <- open(t, dir, small)
		case count:
			return done
		}
		return nil
	}, func() error { return nil })
	if !errors.Is(err, done) {
		t.Errorf("at line %d: %v", next, err)
	}
}

func TestSlowReaderIsToldWhatItMissed(t *testing.T) {
	dir := t.TempDir()
	log := open(t, dir, func(l *Limits) { l.SegmentSize, l.Segments = 1, 2 }).Log(web)
	defer log.Close()
	log.Write(false, []byte("1\n"))
	r := reader(t, dir, Query{})
	got := read(t, r)
	log.Write(false, []byte("2\n3\n4\n"))
	if err := r.refresh(); err != nil {
		t.Fatal(err)
	}
	want := []string{"1", "belay: some lines were removed here before they could be read", "3", "4"}
	if diff := cmp.Diff(want, texts(append(got, read(t, r)...))); diff != "" {
		t.Error(diff)
	}
}

func TestFullDiskDropsLinesAndSaysSo(t *testing.T) {
	dir := t.TempDir()
	log := open(t, dir, nil).Log(web)
	defer log.Close()
	var before unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_FSIZE, &before); err != nil {
		t.Fatal(err)
	}
	// The file is opened first, since go test notes each open in a file of its own, which the limit would hit too.
	log.Write(false, []byte("open\n"))
	// Like a full disk, this cuts a write short in the middle of a line.
	err := unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(2*headerSize + 15), Max: before.Max})
	log.Write(false, []byte("kept\nlost\nlost\n"))
	log.Write(false, []byte("lost\n"))
	if err := errors.Join(err, unix.Setrlimit(unix.RLIMIT_FSIZE, &before)); err != nil {
		t.Fatal(err)
	}
	log.Write(false, []byte("back\n"))
	diff := cmp.Diff([]string{
		"open", "kept", "belay: 3 lines were dropped here: file too large", "back",
	}, texts(read(t, reader(t, dir, Query{}))))
	if diff != "" {
		t.Error(diff)
	}
}

func TestTalkativeLogsMakeRoom(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir, func(l *Limits) { l.SegmentSize, l.Segments, l.TotalSize = 1000, 4, 5000 })
	quiet := store.Log(Source{"quiet", 0, "q"})
	quiet.Write(true, []byte("last words\n"))
	quiet.Close()
	size := func(pattern string) (total int64) {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern, "*"))
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil {
				total += info.Size()
			}
		}
		return total
	}
	for i := range 3 {
		source := Source{"web", int32(i), strconv.Itoa(i)}
		log := store.Log(source)
		defer log.Close()
		log.Write(false, []byte(strings.Repeat("chatter\n", 1000)))
		if own, all := size(source.Name()), size("*"); own > 4000 || all > int64(5000+1000*(i+1)) {
			t.Errorf("log %d takes %d bytes, and all take %d", i, own, all)
		}
	}
	if got := texts(read(t, reader(t, dir, Query{}))); got[0] != "last words" {
		t.Errorf("the first line is %q", got[0])
	}
}

func TestEndedLogsGo(t *testing.T) {
	dir := t.TempDir()
	limits := func(l *Limits) { l.EndedPerSlot, l.Ended = 2, 3 }
	store := open(t, dir, limits)
	want := func(names ...string) {
		t.Helper()
		sources, _ := listSources(dir)
		var got []string
		for _, source := range sources {
			got = append(got, source.Instance)
		}
		if !slices.Equal(got, names) {
			t.Errorf("got %q, want %q", got, names)
		}
	}
	store.Log(web)
	for _, source := range []Source{
		{"web", 1, "b"}, {"web", 2, "c"}, {"web", 3, "d"}, {"web", 3, "e"}, {"web", 3, "f"},
	} {
		store.Log(source).Close()
	}
	store.Prune(time.Now())
	want("a", "c", "e", "f")

	store = open(t, dir, limits)
	store.Log(web)
	store.Prune(time.Now().Add(25 * time.Hour))
	want("a")
}
