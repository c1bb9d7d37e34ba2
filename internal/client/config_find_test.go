package client

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestEachPlaceOfAConfigGoesBeforeTheLast(t *testing.T) {
	packaged, home := t.TempDir(), t.TempDir()
	for _, name := range []string{"BELAY_CONFIG", "XDG_STATE_HOME", "HOME"} {
		t.Setenv(name, "")
	}
	if _, err := findConfig(packaged); err == nil || !strings.Contains(err.Error(), "start `belay up`") {
		t.Errorf("with no file: %v", err)
	}

	finds := func(dir string, age time.Duration) {
		t.Helper()
		path, written := filepath.Join(dir, ConfigFile), time.Now().Add(-age)
		data, err := Config{Addresses: []string{"127.0.0.1:1"}, Token: dir}.Marshal()
		if err := errors.Join(err, os.MkdirAll(dir, 0o700), os.WriteFile(path, data, 0o600), os.Chtimes(path, written, written)); err != nil {
			t.Fatal(err)
		}
		if got, err := findConfig(packaged); err != nil || got.Token != dir {
			t.Errorf("got that of %q and the error %v, want that of %s", got.Token, err, dir)
		}
	}
	finds(filepath.Join(packaged, "up"), 3*time.Hour)
	finds(filepath.Join(packaged, "server"), 2*time.Hour)
	finds(filepath.Join(packaged, "up"), time.Hour)
	t.Setenv("HOME", home)
	finds(filepath.Join(home, ".local/state/belay"), 4*time.Hour)
	t.Setenv("BELAY_CONFIG", filepath.Join(home, ConfigFile))
	finds(home, 5*time.Hour)

	t.Setenv("BELAY_CONFIG", filepath.Join(home, "missing"))
	if _, err := findConfig(packaged); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing BELAY_CONFIG gave %v", err)
	}
}
