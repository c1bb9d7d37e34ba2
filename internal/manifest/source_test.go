package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASourceStartsAtItsManifest(t *testing.T) {
	folder := t.TempDir()
	file := filepath.Join(folder, "apps.yaml")
	text := "name: web\ncommand: [./serve]\nsource: ./build/\n---\nkind: StatefulApp\nname: db\nsource: /srv/db\n" +
		"command: ./db\n"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	bundle, err := Load([]string{file}, nil, nil)
	if err != nil || len(bundle.Folders) != 2 {
		t.Fatalf("got %v and the error %v", bundle.Folders, err)
	}
	for i, want := range []Folder{
		{bundle.Apps[0], filepath.Join(folder, "build"), file, 3}, {bundle.Apps[1], "/srv/db", file, 7},
	} {
		if got := bundle.Folders[i]; got != want || got.App.Spec.Source == nil || got.App.Spec.Dir != "" {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestABadSourceSaysWhatIsWrong(t *testing.T) {
	for lines, want := range map[string]string{
		"source: .\nimage: web:1":                   "stdin:3: source: an app runs from a source or from an image",
		"source: .\ndir: /srv":                      "stdin:3: source: an app has a source or a dir",
		`source: ""`:                                "it is empty",
		"source: ~/web":                             "only a shell knows",
		"source: [a, b]":                            "but found a list",
		"source: https://code.example/web":          "does not download",
		"source: sha256:" + strings.Repeat("a", 64): "the hash of an earlier upload",
	} {
		_, err := loadText("name: web\ncommand: ./serve\n"+lines, nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q gave %v, want %q", lines, err, want)
		}
	}
}
