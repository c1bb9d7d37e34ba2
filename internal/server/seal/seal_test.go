package seal

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/sqlstore/pgtest"
	"github.com/belay-run/belay/internal/server/state"
)

var secret = [secretSize]byte(bytes.Repeat([]byte{0xfb, 0x1e}, secretSize/2))

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestARowOpensOnlyWithItsKeyAndInItsPlace(t *testing.T) {
	key := NewKey(secret)
	place := state.Key{Kind: state.KindApp, Name: "web"}
	rows := key.SealRows([]state.Row{
		{Key: place, Value: []byte("hunter2")}, {Key: place, Value: []byte("hunter2")}, {Value: []byte{}}, {},
	})
	sealed := rows[0].Value
	value, err := key.OpenRow(rows[0])
	if err != nil || string(value) != "hunter2" || bytes.Equal(sealed, rows[1].Value) {
		t.Errorf("it opens as %q, %v, or is sealed alike twice", value, err)
	}
	if value, err := key.OpenRow(rows[2]); err != nil || value == nil || len(value) > 0 || rows[3].Value != nil {
		t.Errorf("an empty value is %v, %v, and a deletion %v", value, err, rows[3].Value)
	}

	bad := []state.Row{
		{Key: state.Key{Kind: state.KindToken, Name: "web"}, Value: sealed},
		{Key: state.Key{Kind: state.KindApp, Name: "wed"}, Value: sealed},
		{Key: place, Value: key.SealEvents([][]byte{[]byte("hunter2")})[0]},
		NewKey([secretSize]byte{}).SealRows([]state.Row{{Key: place, Value: []byte("hunter2")}})[0],
	}
	for i := range sealed {
		flipped := bytes.Clone(sealed)
		flipped[i] ^= 1
		bad = append(bad, state.Row{Key: place, Value: flipped}, state.Row{Key: place, Value: sealed[:i]})
	}
	for _, row := range bad {
		if _, err := key.OpenRow(row); !errors.Is(err, errAltered) {
			t.Errorf("%+v gave %v", row, err)
		}
	}
}

func read(t *testing.T, text string) (*Key, error) {
	path := filepath.Join(t.TempDir(), "cluster.key")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return ReadFile(path)
}

func TestAKeyFileReadsHoweverItWasSaved(t *testing.T) {
	digits := hex.EncodeToString(secret[:])
	windows := strings.ReplaceAll(fileComment+digits+"\n", "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, text := range []string{
		digits, digits + "\n\n", windows, "\ufeff" + windows, wide,
		"  " + strings.ToUpper(digits[:32]) + "\n\t" + digits[32:] + " # ours",
		base64.StdEncoding.EncodeToString(secret[:]) + "\n", base64.URLEncoding.EncodeToString(secret[:]),
	} {
		if key, err := read(t, text); err != nil || key.ID() != NewKey(secret).ID() {
			t.Errorf("%q gave another key, or %v", text, err)
		}
	}
}

func TestABadKeyFileIsNamedAndNotQuoted(t *testing.T) {
	digits := hex.EncodeToString(secret[:])
	for text, want := range map[string]string{
		"":                     "is empty",
		fileComment:            "is empty",
		digits[:62]:            "64 hex digits",
		digits + "\n" + digits: "64 hex digits",
		digits[:63] + "g":      "64 hex digits",
	} {
		_, err := read(t, text)
		if err == nil || !strings.Contains(err.Error(), "cluster.key") ||
			!strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), digits[:8]) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := Find(t.TempDir()); err == nil || !strings.Contains(err.Error(), "is a directory") {
		t.Errorf("a folder gave %v", err)
	}
}

// overtaken is a new store in which a rival gets in just before each claim.
type overtaken struct {
	KeyStore
	rival func()
}

func (o overtaken) ClaimKey(ctx context.Context, id string) (string, error) {
	o.rival()
	return o.KeyStore.ClaimKey(ctx, id)
}

func TestOfTwoKeysForANewStoreTheFirstWins(t *testing.T) {
	store, err := sqlstore.OpenPostgres(t.Context(), pgtest.Start(t).URL)
	must(t, err)
	defer store.Close()
	first := KeyFile{path: filepath.Join(t.TempDir(), "key")}
	second := KeyFile{path: filepath.Join(t.TempDir(), "key")}
	var winner *Key
	_, err = second.Unlock(t.Context(), overtaken{store, func() {
		var err error
		winner, err = first.Unlock(t.Context(), store)
		must(t, err)
	}})
	if err == nil || !strings.Contains(err.Error(), second.path+" is missing") ||
		!strings.Contains(err.Error(), winner.ID()) {
		t.Errorf("the second got %v", err)
	}
	if _, err := os.Stat(second.path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the second kept a key that opens nothing: %v", err)
	}
	// One that found no file, and shares the first one's path.
	if key, err := first.Unlock(t.Context(), store); err != nil || key.ID() != winner.ID() {
		t.Errorf("a third got another key, or %v", err)
	}
}
