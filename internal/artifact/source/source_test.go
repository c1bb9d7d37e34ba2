package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/belay-run/belay/internal/artifact/archive"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

// write makes a file, or for content that starts with "-> " a link.
func write(t *testing.T, dir, path, content string) {
	t.Helper()
	path = filepath.Join(dir, path)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	if target, isLink := strings.CutPrefix(content, "-> "); isLink {
		must(t, os.Symlink(strings.ReplaceAll(target, "$DIR", dir), path))
	} else {
		must(t, os.WriteFile(path, []byte(content), 0o644))
	}
}

func folderOf(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for path, content := range files {
		write(t, dir, path, content)
	}
	return dir
}

func scan(t *testing.T, dir string) *Tree {
	t.Helper()
	tree, err := Scan(t.Context(), dir, filepath.Join(dir, "app.yaml"), Limits(), manifest.Recognise)
	must(t, err)
	return tree
}

func filesOf(tree *Tree) (paths []string) {
	for _, e := range tree.entries {
		if !e.kind.IsDir() {
			paths = append(paths, e.path)
		}
	}
	slices.Sort(paths)
	return paths
}

func quiet(int64) {}

func hashOf(t *testing.T, dir string) *model.Source {
	t.Helper()
	source, err := scan(t, dir).Hash(t.Context(), quiet)
	must(t, err)
	return source
}

var longName = strings.Repeat("long/", 60) + "caf\xe9"

func sample(t *testing.T) string {
	dir := folderOf(t, map[string]string{
		"run":       "#!/bin/sh\n",
		"lib/a":     "a",
		"lib/empty": "",
		longName:    "é",
		"lib/link":  "-> ../" + longName,
	})
	must(t, os.Chmod(filepath.Join(dir, "run"), 0o755))
	must(t, os.Mkdir(filepath.Join(dir, "tmp"), 0o755))
	return dir
}

func TestTheDigestDependsOnlyOnWhatAnInstanceGets(t *testing.T) {
	// If this changes, every app with a source restarts at its next apply.
	const pinned = "75381c757ecc93cce49898bfa915fe549a21753dc26a26bf32eec301143d3858"
	dir := sample(t)
	must(t, os.Chmod(filepath.Join(dir, "run"), 0o700|os.ModeSetuid))
	must(t, os.Chmod(filepath.Join(dir, "lib/a"), 0o400))
	must(t, os.Chmod(filepath.Join(dir, "lib"), 0o700))
	must(t, os.Chtimes(filepath.Join(dir, "lib/a"), time.Unix(5, 0), time.Unix(5, 0)))
	write(t, dir, "app.yaml", "instances: 3")
	linked := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dir, linked))
	for _, dir := range []string{sample(t), dir, linked} {
		if got := hashOf(t, dir).Digest; got != pinned {
			t.Errorf("the digest is %s", got)
		}
	}
	for name, change := range map[string]func(dir string) error{
		"content":    func(dir string) error { return os.WriteFile(dir+"/lib/a", []byte("b"), 0o644) },
		"path":       func(dir string) error { return os.Rename(dir+"/lib/a", dir+"/lib/b") },
		"executable": func(dir string) error { return os.Chmod(dir+"/run", 0o644) },
		"folder":     func(dir string) error { return os.Remove(dir + "/tmp") },
		"link": func(dir string) error {
			return errors.Join(os.Remove(dir+"/lib/link"), os.Symlink("a", dir+"/lib/link"))
		},
	} {
		dir := sample(t)
		must(t, change(dir))
		if hashOf(t, dir).Digest == pinned {
			t.Errorf("another %s has the same digest", name)
		}
	}
}

func TestAFolderComesOutAsItWentIn(t *testing.T) {
	dir, copied := sample(t), t.TempDir()
	want := hashOf(t, dir)
	var packed bytes.Buffer
	must(t, scan(t, dir).Pack(t.Context(), want, &packed, quiet))
	must(t, Verify(t.Context(), bytes.NewReader(packed.Bytes()), want))
	must(t, archive.Unpack(t.Context(), io.NewSectionReader(bytes.NewReader(packed.Bytes()), 0, int64(packed.Len())),
		copied, Limits()))
	content, err := os.ReadFile(filepath.Join(copied, "lib/link"))
	if string(content) != "é" || hashOf(t, copied).Digest != want.Digest {
		t.Errorf("the copy differs: its link gives %q, %v", content, err)
	}
}

func TestAFolderThatCannotBeUploadedSaysWhy(t *testing.T) {
	kilo := strings.Repeat("x", 1024)
	for want, files := range map[string]map[string]string{
		"it has no file to upload":                             {IgnoreFile: "*.log", "log/a.log": ""},
		"it is a data folder":                                  {"lock": "", "client.yaml": ""},
		`the link "a" to "/etc" leaves the folder;`:            {"a": "-> /etc"},
		`"a/b" to "../../c" leaves the folder (the first of 2`: {"a/b": "-> ../../c", "z": "-> .."},
		`the link "c" to "a/up/.." may leave the folder`:       {"a/up": "-> ..", "c": "-> a/up/.."},
		`would lead elsewhere on a cell; point it at "../b"`:   {"a/link": "-> $DIR/b", "b": ""},
		`the most so far are in "a/" (7) and "0" (1)`: {
			"0":   "",
			"a/1": "",
			"a/2": "",
			"a/3": "",
			"a/4": "",
			"a/5": "",
			"a/6": "",
			"a/7": "",
			"a/8": "",
		},
		`largest are "a/b/" (2 KiB), "c" (1 KiB) and "d" (1 B);`: {
			"a/b/1":   kilo,
			"a/b/2":   kilo,
			"a/small": "x",
			"c":       kilo,
			"d":       "x",
		},
	} {
		_, err := Scan(t.Context(), folderOf(t, files), "", archive.Limits{Bytes: 3 << 10, Entries: 8},
			manifest.Recognise)
		wantError(t, err, want)
	}
	dir := folderOf(t, map[string]string{"file": ""})
	for path, want := range map[string]string{"none": "no such folder", "file": "not a folder"} {
		_, err := Scan(t.Context(), filepath.Join(dir, path), "", Limits(), manifest.Recognise)
		wantError(t, err, want)
	}
}

func TestWhatCannotTravelIsLeftOutAndNamed(t *testing.T) {
	dir := folderOf(t, map[string]string{"app": "", "data/lock": "", "data/machine.json": "", IgnoreFile: "known"})
	for name, kind := range map[string]uint32{
		"pipe":   syscall.S_IFIFO,
		"socket": syscall.S_IFSOCK,
		"known":  syscall.S_IFIFO,
	} {
		must(t, syscall.Mknod(filepath.Join(dir, name), kind|0o600, 0))
	}
	tree := scan(t, dir)
	want := []string{`"data" is a data folder of belay`, `"pipe" is a named pipe`, `"socket" is a socket`}
	if !slices.Equal(tree.LeftOut, want) || !slices.Equal(filesOf(tree), []string{"app"}) {
		t.Errorf("it has %q, and left out %q", filesOf(tree), tree.LeftOut)
	}
}

func TestAChangeDuringTheReadingIsNoticed(t *testing.T) {
	for path, change := range map[string]func(path string) error{
		"1 read":    func(path string) error { return os.WriteFile(path, []byte("longer"), 0o644) },
		"2 reading": func(path string) error { return os.Truncate(path, 300<<10) },
		"3 grown":   func(path string) error { return os.WriteFile(path, []byte("longer"), 0o644) },
		"4 gone":    os.Remove,
		"5 pipe":    func(path string) error { return errors.Join(os.Remove(path), syscall.Mkfifo(path, 0o600)) },
		"6 link":    func(path string) error { return errors.Join(os.Remove(path), os.Symlink("1 read", path)) },
		"0 new":     func(path string) error { return os.WriteFile(path, nil, 0o644) },
	} {
		dir := folderOf(t, map[string]string{
			"1 read":    "x",
			"2 reading": strings.Repeat("x", 600<<10),
			"3 grown":   "x",
			"4 gone":    "x",
			"5 pipe":    "x",
			"6 link":    "x",
		})
		_, err := scan(t, dir).Hash(t.Context(), func(done int64) {
			if done == 1+256<<10 {
				must(t, change(filepath.Join(dir, path)))
			}
		})
		wantError(t, err, `"`+path+`" changed while`)
	}
	// The digest tells what a file's times cannot.
	dir := sample(t)
	hashed := hashOf(t, dir)
	write(t, dir, "lib/a", "b")
	wantError(t, scan(t, dir).Pack(t.Context(), hashed, io.Discard, quiet), "changed while")
}

func TestVerifyTakesOnlyTheNamedArchive(t *testing.T) {
	pack := func(h *tar.Header) ([]byte, *model.Source) {
		var packed bytes.Buffer
		zipped, sum := gzip.NewWriter(&packed), newDigester()
		out := tar.NewWriter(io.MultiWriter(zipped, sum))
		must(t, errors.Join(out.WriteHeader(h), out.Close(), zipped.Close()))
		return packed.Bytes(), sum.source()
	}
	refused := func(want string, packed []byte, source *model.Source) {
		t.Helper()
		err := Verify(t.Context(), bytes.NewReader(packed), source)
		if _, unsound := errors.AsType[*InvalidArchiveError](err); !unsound || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	good, source := pack(&tar.Header{Name: "a"})
	other, _ := pack(&tar.Header{Name: "b"})
	refused("has the digest", other, source)
	refused("not gzipped", []byte("some text, which is no archive"), source)
	refused("damaged", good[:len(good)-1], source)
	refused("damaged", append(bytes.Clone(good), "and what follows it"...), source)
	refused("longer than the 512 bytes", good, &model.Source{Digest: source.Digest, Size: 512})
	for want, h := range map[string]*tar.Header{
		`path "../a" leaves`: {Name: "../a"},
		`link "a" to "/etc"`: {Name: "a", Typeflag: tar.TypeSymlink, Linkname: "/etc"},
		"a device":           {Name: "a", Typeflag: tar.TypeChar},
	} {
		packed, source := pack(h)
		refused(want, packed, source)
	}

	// A broken connection is no fault of the archive, so the upload is tried again.
	broken := io.MultiReader(bytes.NewReader(good[:20]), iotest.ErrReader(io.ErrClosedPipe))
	if err := Verify(t.Context(), broken, source); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestManifestsAreLeftOutAndTheAppsOwnDataIsNot(t *testing.T) {
	const app, secret = "name: web\ncommand: [./serve]\n", "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n"
	kept := map[string]string{
		"package.json":  `{"name": "web", "version": "1.0.0", "source": "index.js"}`,
		"config.yaml":   app + "colour: red",
		"people.json":   `[{"name": "a", "image": "a.png"}]`,
		"person.yaml":   "name: a\nimage: a.png\ntags: [staff]",
		"mixed.yaml":    secret + "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}",
		"broken.yaml":   app + "---\nname: [",
		"empty.yaml":    "",
		"example.txt":   app,
		"wanted.yaml":   app,
		"dir.yaml/file": "",
		"dangling.yaml": "-> nothing",
	}
	dir := folderOf(t, kept)
	for path, content := range map[string]string{
		IgnoreFile:     "!wanted.yaml",
		"a/b/deep.YML": "\ufeff# The worker\r\n---\r\ninstances: ${var.count}\r\nname: worker\r\ncommand: ./work\r\n",
		"db.json":      `{"kind": "StatefulApp", "name": "db", "image": "db:1", "volume": {}}`,
		"both.yaml":    secret + "---\n" + app,
		"list.json": `{"apiVersion": "v1", "kind": "List", ` +
			`"items": [{"apiVersion": "v1", "kind": "Secret", "metadata": {}}]}`,
		".secrets.yaml": secret,
		"link.yaml":     "-> both.yaml",
	} {
		write(t, dir, path, content)
	}
	if got, want := filesOf(scan(t, dir)), slices.Sorted(maps.Keys(kept)); !slices.Equal(got, want) {
		t.Errorf("it has %q, want %q", got, want)
	}
}
