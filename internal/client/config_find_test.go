package client

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestConfigLocationsHaveAnOrderOfPrecedence(t *testing.T) {
	packaged, home := t.TempDir(), t.TempDir()
	for _, name := range []string{"BELAY_CONFIG", "XDG_STATE_HOME", "HOME"} {
		t.Setenv(name, "")
	}
	if _, _, err := locateConfig(packaged); !errors.Is(err, ErrNoConfig) {
		t.Errorf("with no file: %v", err)
	}

	finds := func(dir string, age time.Duration) {
		t.Helper()
		path, written := filepath.Join(dir, ConfigFile), time.Now().Add(-age)
		data, err := Config{Addresses: []string{"127.0.0.1:1"}, Token: dir}.Marshal()
		err = errors.Join(err, os.MkdirAll(dir, 0o700), os.WriteFile(path, data, 0o600),
			os.Chtimes(path, written, written))
		if err != nil {
			t.Fatal(err)
		}
		if got, from, err := locateConfig(packaged); err != nil || got.Token != dir || from != path {
			t.Errorf("got that of %q from %s and the error %v, want that of %s", got.Token, from, err, dir)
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
	if _, _, err := locateConfig(packaged); !errors.Is(err, os.ErrNotExist) || errors.Is(err, ErrNoConfig) {
		t.Errorf("a missing BELAY_CONFIG gave %v", err)
	}
}
