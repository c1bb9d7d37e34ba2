// Package pgtest gives a test a real PostgreSQL of its own.
package pgtest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Database runs until its test ends.
type Database struct {
	URL string
	t   testing.TB
	dir string
}

func script(args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(root(), "scripts/postgres"), args...)
}

// root is the checkout's folder, or nothing if the go command cannot tell.
var root = sync.OnceValue(func() string {
	module, _ := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(string(module))
})

// Start starts one, or skips the test if there is none to start.
func Start(t testing.TB) *Database {
	t.Helper()
	d := prepare(t)
	d.URL = strings.TrimSpace(string(d.run("start")))
	return d
}

func prepare(t testing.TB) *Database {
	t.Helper()
	if testing.Short() || script("check").Run() != nil {
		t.Skip("it needs PostgreSQL")
	}
	//nolint:usetesting // A socket's path must be short, and its owner must reach it.
	dir, err := os.MkdirTemp("", "pg")
	if err != nil {
		t.Fatal(err)
	}
	d := &Database{t: t, dir: dir}
	t.Cleanup(func() {
		defer os.RemoveAll(dir)
		d.run("stop")
	})
	return d
}

// SQL runs a statement, and returns its rows.
func (d *Database) SQL(statement string) string {
	d.t.Helper()
	return strings.TrimSpace(string(d.run("sql", statement)))
}

// Dump is all that it holds, with binary values in hex.
func (d *Database) Dump() []byte {
	d.t.Helper()
	var dump []byte
	for line := range bytes.Lines(d.run("dump")) {
		// These have a word that is new in each dump.
		if !bytes.HasPrefix(line, []byte(`\restrict`)) && !bytes.HasPrefix(line, []byte(`\unrestrict`)) {
			dump = append(dump, line...)
		}
	}
	return dump
}

func (d *Database) run(verb string, args ...string) []byte {
	d.t.Helper()
	command := script(append([]string{verb, d.dir}, args...)...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		d.t.Fatalf("%s PostgreSQL: %v", verb, err)
	}
	return out
}
