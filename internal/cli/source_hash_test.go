package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/manifest"
)

const aSecret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: sesame}\n"

func TestASourceIsTheSameWhateverManifestsLieInItOrAreApplied(t *testing.T) {
	dir := t.TempDir()
	write := func(path, content string) {
		t.Helper()
		path = filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	hash := func(files ...string) ([]hashedSource, error) {
		t.Helper()
		bundle, err := manifest.Load(mapSlice(files, func(file string) string {
			return filepath.Join(dir, file)
		}), nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		return newSession(io.Discard, io.Discard).hashSources(t.Context(), bundle)
	}
	write("serve", "a program")
	write("deploy/worker.yaml", "name: worker\nsource: ..\ncommand: ./serve")
	digests := map[string]bool{}
	for _, count := range []string{"1", "2"} {
		write("web.yaml", "name: web\nsource: .\ncommand: ./serve\ninstances: "+count)
		write("deploy/secrets.yaml", strings.Replace(aSecret, "sesame", count, 1))
		for _, files := range [][]string{{"web.yaml"}, {"deploy/worker.yaml"}, {"web.yaml", "deploy"}} {
			all, err := hash(files...)
			if err != nil {
				t.Fatal(err)
			}
			for _, h := range all {
				digests[h.source.Digest] = true
				if h.tree.Files != 1 {
					t.Errorf("with %v, the source of %s has %d files", files, h.App.Name, h.tree.Files)
				}
			}
		}
	}
	if len(digests) != 1 {
		t.Errorf("there are %d hashes", len(digests))
	}

	write("secrets.txt", aSecret)
	if _, err := hash("web.yaml", "secrets.txt"); err == nil ||
		!strings.Contains(err.Error(), `secrets.txt" holds secrets`) {
		t.Errorf("with secrets under another kind of name: %v", err)
	}
}
