package backup

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/belay-run/belay/internal/artifact/source"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/state"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// golden is a backup that `belay backup` wrote in format 1. It is never written again.
func golden(t *testing.T) ([]byte, *File, *seal.Key) {
	t.Helper()
	data, err := os.ReadFile("testdata/v1.backup")
	must(t, err)
	file, err := Read(bytes.NewReader(data))
	must(t, err)
	key, err := seal.ReadFile("testdata/v1.key")
	must(t, err)
	return data, file, key
}

func open(t *testing.T, data []byte, key *seal.Key) (state.Image, error) {
	file, err := Read(bytes.NewReader(data))
	if err != nil {
		return state.Image{}, err
	}
	return file.Open(t.Context(), key, func(offset int64) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(data[offset:])), nil
	})
}

func TestABackupInFormat1StillOpens(t *testing.T) {
	data, file, key := golden(t)
	image, err := file.Open(t.Context(), key, nil)
	must(t, err)
	writer, err := state.Open(t.Context(), key.Store(dryRunStore{image}), slog.New(slog.DiscardHandler))
	must(t, err)
	s := writer.Snapshot()
	if s.App("web") == nil || string(s.Secret("password").GetValue()) != "hunter2" || s.Authority() == nil ||
		file.KeyID() != key.ID() {
		t.Errorf("it has the app %v and the secret %v", s.App("web"), s.Secret("password"))
	}
	if got := file.String(); got != "6 records and 6 events" {
		t.Errorf("it has %s", got)
	}
	if bytes.Contains(data, []byte("hunter2")) || bytes.Contains(data, s.Authority().Key) {
		t.Error("it shows a value")
	}
}

// v2.backup is one that `belay backup` wrote in format 2, of two revisions with a source each.
func TestABackupInFormat2StillOpensAndOnlyIfItsSourcesAreWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/v2.backup")
	must(t, err)
	key, err := seal.ReadFile("testdata/v2.key")
	must(t, err)
	image, err := open(t, data, key)
	must(t, err)
	uploads, err := Uploads(key, image)
	must(t, err)
	var chunks []state.Chunk
	for chunk, err := range image.Chunks {
		must(t, err)
		value, err := key.OpenChunk(chunk)
		must(t, err)
		upload := uploads[len(chunks)]
		must(t, source.Verify(t.Context(), bytes.NewReader(value), &model.Source{
			Digest: upload.Digest,
			Size:   upload.Size,
		}))
		chunks = append(chunks, chunk)
	}
	if len(chunks) != 2 {
		t.Fatalf("it has %d chunks", len(chunks))
	}

	for i := len(Magic); i < len(data); i++ {
		flipped := bytes.Clone(data)
		flipped[i] ^= 1
		_, cut := Read(bytes.NewReader(data[:i]))
		_, err := Read(bytes.NewReader(flipped))
		if err == nil || cut == nil ||
			!strings.HasPrefix(cut.Error(), "is cut short") {
			t.Fatalf("at byte %d a flip gave %v, and a cut %v", i, err, cut)
		}
	}
	// These have a good checksum, as anyone can give them.
	for name, wrong := range map[string][]state.Chunk{
		"one less": chunks[:1],
		"swapped":  {chunks[1], chunks[0]},
		"one more": append(chunks, chunks[1]),
	} {
		image.Chunks = func(yield func(state.Chunk, error) bool) {
			for _, chunk := range wrong {
				yield(chunk, nil)
			}
		}
		var file bytes.Buffer
		must(t, Write(t.Context(), &file, key, image, time.Unix(0, 0)))
		if _, err := open(t, file.Bytes(), key); !errors.Is(err, errAltered) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestAnImageComesBackAsItWas(t *testing.T) {
	_, file, key := golden(t)
	want := file.image
	taken := time.Unix(1_800_000_000, 0)
	want.Events = want.Events[1:] // As when the log has dropped its oldest.
	var data bytes.Buffer
	must(t, Write(t.Context(), &data, key, want, taken))
	file, err := Read(&data)
	must(t, err)
	got, err := file.Open(t.Context(), key, nil)
	must(t, err)
	if diff := cmp.Diff(want, got); diff != "" || !file.Taken.Equal(taken) {
		t.Errorf("taken %s: %s", file.Taken, diff)
	}
}

func TestEveryCutAndEveryFlippedBitIsNoticedWithoutTheKey(t *testing.T) {
	data, _, _ := golden(t)
	for i := range data {
		_, err := Read(bytes.NewReader(data[:i]))
		if err == nil || i >= len(Magic) && !strings.HasPrefix(err.Error(), "is cut short") {
			t.Fatalf("cut at %d, it gave %v", i, err)
		}
		for bit := range 8 {
			flipped := bytes.Clone(data)
			flipped[i] ^= 1 << bit
			if _, err := Read(bytes.NewReader(flipped)); err == nil {
				t.Fatalf("bit %d of byte %d was flipped unnoticed", bit, i)
			}
		}
	}
}

func TestABadBackupSaysWhatIsWrong(t *testing.T) {
	data, file, key := golden(t)
	with := func(edit func(*state.Image)) state.Image {
		image := file.image
		image.Rows, image.Events = slices.Clone(image.Rows), slices.Clone(image.Events)
		edit(&image)
		return image
	}
	// These two have a good checksum, as anyone can give them.
	body := func(contents []byte) []byte {
		return wrap(plainFormat, protowire.AppendBytes(protowire.AppendBytes(nil, contents), file.proof))
	}
	recordLeftOut := body(encodeContents(with(func(i *state.Image) { i.Rows = i.Rows[1:] }), file.Taken))
	endlessCount := body(protowire.AppendVarint(make([]byte, 6), 1<<60))

	newerKind := with(func(i *state.Image) {
		i.Rows = append(i.Rows, key.SealRows([]state.Row{{Key: state.Key{Kind: 999}, Value: []byte{}}})...)
	})
	for want, bad := range map[string][]byte{
		"is empty":                       nil,
		"is not a belay backup":          bytes.Repeat([]byte("SQLite format 3\x00"), 1000),
		"format 3, from a newer belay":   []byte("belay backup 3 whatever comes then\n"),
		"is damaged in its first line":   bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")),
		"its checksum does not match":    append(bytes.Clone(data), '\n'),
		"its last 3 bytes are missing":   data[:len(data)-3],
		"its parts do not add up":        endlessCount,
		"altered after it was written":   recordLeftOut,
		"which only a newer belay knows": encode(key, newerKind, file.Taken),
	} {
		if _, err := open(t, bad, key); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	for want, bad := range map[string]state.Image{
		"has been altered":              with(func(i *state.Image) { i.Rows[0].Value = i.Rows[1].Value }),
		"event 1 is damaged":            with(func(i *state.Image) { i.Events[0] = i.Events[0][1:] }),
		"event 1 stands where 2 should": with(func(i *state.Image) { i.Events = slices.Delete(i.Events, 1, 2) }),
	} {
		err := Write(t.Context(), io.Discard, key, bad, file.Taken)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("backing up a damaged store gave %v, want %q", err, want)
		}
	}
}
