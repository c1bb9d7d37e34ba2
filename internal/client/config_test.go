package client_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/belay-run/belay/internal/client"
)

func read(t *testing.T, text string) (client.Config, error) {
	path := filepath.Join(t.TempDir(), client.ConfigFile)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return client.ReadConfig(path)
}

func TestAConfigReadsHoweverItWasSaved(t *testing.T) {
	want := client.Config{Addresses: []string{"127.0.0.1:7400", "[::1]:7400"}, CA: "one\ntwo\n", Token: "secret"}
	data, err := want.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	windows := strings.ReplaceAll(string(data), "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, text := range map[string]string{
		"clean":        string(data),
		"BOM and CRLF": "\ufeff" + windows,
		"UTF-16":       wide,
	} {
		if got, err := read(t, text); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestABadConfigNamesTheFileAndNotTheToken(t *testing.T) {
	for _, text := range []string{
		"", "token: hunter2hunter2\n", "token: hunter2hunter2\naddresses: [\n", "token: hunter2hunter2\naddresses: 7\n",
	} {
		_, err := read(t, text)
		if err == nil || !strings.Contains(err.Error(), client.ConfigFile) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
