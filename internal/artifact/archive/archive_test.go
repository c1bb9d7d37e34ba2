package archive_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/artifact/archive"
)

var small = archive.Limits{Bytes: 1 << 20, Entries: 50}

// member has a file's content, or a link's target, as its text.
type member struct {
	kind       byte
	name, text string
	mode       int64
}

func file(name, text string) member    { return member{tar.TypeReg, name, text, 0o644} }
func symlink(name, text string) member { return member{tar.TypeSymlink, name, text, 0o777} }
func folder(name string) member        { return member{tar.TypeDir, name, "", 0o750} }

func tarOf(members ...member) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, m := range members {
		header := &tar.Header{Typeflag: m.kind, Name: m.name, Mode: m.mode, Linkname: m.text}
		if m.kind == tar.TypeReg {
			header.Linkname, header.Size = "", int64(len(m.text))
		}
		if w.WriteHeader(header) == nil && m.kind == tar.TypeReg {
			_, _ = io.WriteString(w, m.text)
		}
	}
	_ = w.Close()
	return data.Bytes()
}

func gzipped(plain []byte) []byte {
	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	_, _ = w.Write(plain)
	_ = w.Close()
	return data.Bytes()
}

func zipOf(members ...member) []byte {
	types := map[byte]fs.FileMode{
		tar.TypeDir:     fs.ModeDir,
		tar.TypeSymlink: fs.ModeSymlink,
		tar.TypeChar:    fs.ModeDevice,
		tar.TypeFifo:    fs.ModeNamedPipe,
	}
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	for _, m := range members {
		header := &zip.FileHeader{Name: m.name, Method: zip.Deflate}
		header.SetMode(types[m.kind] | fs.FileMode(m.mode).Perm())
		content, _ := w.CreateHeader(header)
		_, _ = io.WriteString(content, m.text)
	}
	_ = w.Close()
	return data.Bytes()
}

var formats = map[string]func(...member) []byte{
	"tar": tarOf, "zip": zipOf, "tgz": func(members ...member) []byte { return gzipped(tarOf(members...)) },
}

func unpack(t *testing.T, data []byte, dir string) error {
	return archive.Unpack(t.Context(), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), dir, small)
}

func fill(t *testing.T, data []byte, dir string) error {
	stamp := archive.Stamp{Time: time.Unix(1, 0), UID: -1, GID: -1}
	return cmp.Or(os.Mkdir(dir, 0o700),
		archive.Fill(t.Context(), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), dir, small, stamp))
}

func listing(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		text, notLink := os.Readlink(path)
		if notLink != nil {
			content, _ := os.ReadFile(path)
			text = string(content)
		}
		found[path[len(dir)+1:]] = fmt.Sprint(info.Mode(), " ", text)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestEveryFormatKeepsModesAndLinks(t *testing.T) {
	for name, format := range formats {
		dir := filepath.Join(t.TempDir(), "new", "folder")
		data := format(folder("./"), file("a/b", "old"), file("./a/b", "new"), folder("bin/"),
			member{tar.TypeReg, "bin/run", "#!", 0o4775}, symlink("bin/b", "../a/b"))
		want := map[string]string{
			"a":       "drwxr-xr-x ",
			"a/b":     "-rw-r--r-- new",
			"bin":     "drwxr-x--- ",
			"bin/run": "-rwxrwxr-x #!",
			"bin/b":   "Lrwxrwxrwx ../a/b",
		}
		for range 2 {
			if err := unpack(t, data, dir); err != nil {
				t.Fatal(name, err)
			}
			if got := listing(t, dir); !maps.Equal(got, want) {
				t.Errorf("%s gave %q", name, got)
			}
		}
		if err := fill(t, data, dir+"2"); err != nil || !maps.Equal(listing(t, dir+"2"), want) {
			t.Errorf("filling from %s gave %q, %v", name, listing(t, dir+"2"), err)
		}
	}
}

// refused checks that nothing changes, in a folder that holds a file, a folder and a link out of it.
func refused(t *testing.T, data []byte, want string) {
	t.Helper()
	top := t.TempDir()
	dir := filepath.Join(top, "to")
	err := cmp.Or(unpack(t, tarOf(file("first", "kept"), folder("held")), dir), os.Symlink(top, dir+"/out"))
	if err != nil {
		t.Fatal(err)
	}
	before := listing(t, top)
	if err := unpack(t, data, dir); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
	if after := listing(t, top); !maps.Equal(before, after) {
		t.Errorf("for %q it left %q", want, after)
	}
}

func TestBadArchivesChangeNothing(t *testing.T) {
	for _, c := range []struct {
		want    string
		members []member
	}{
		{"leaves its folder", []member{file("../x", "")}},
		{"leaves its folder", []member{file("a/../../x", "")}},
		{"leaves its folder", []member{file(t.TempDir()+"/x", "")}},
		{"leaves its folder", []member{symlink("l", t.TempDir())}},
		{"leaves its folder", []member{symlink("a/l", "../..")}},
		{"leaves its folder", []member{symlink("here", "."), symlink("l", "here/..")}},
		{"leaves its folder", []member{symlink("l", ".."), file("l", "")}},
		{"no valid target", []member{symlink("l", "")}},
		{"both as a folder", []member{symlink("l", "."), file("l/x", "")}},
		{"both as a folder", []member{file("a/x", ""), file("a", "")}},
		{"both as a folder", []member{symlink(".", "x")}},
		{"would replace a file or a link", []member{file("out/x", "")}},
		{"would replace a folder", []member{file("held", "")}},
		{"is a device", []member{{kind: tar.TypeChar, name: "null"}}},
		{"is a device", []member{{kind: tar.TypeFifo, name: "fifo"}}},
		{"cannot be a file's name", []member{file(strings.Repeat("n", 256), "")}},
		{"over 1.0 MiB", []member{file("a", strings.Repeat("0", 600_000)), file("b", strings.Repeat("0", 600_000))}},
		{"over 50 entries", []member{file(strings.Repeat("d/", 50)+"x", "")}},
	} {
		for _, format := range formats {
			refused(t, format(append([]member{file("first", "changed")}, c.members...)...), c.want)
		}
		top := t.TempDir()
		err := fill(t, tarOf(c.members...), top+"/to")
		if around, _ := os.ReadDir(top); len(around) > 1 || err == nil && !strings.HasPrefix(c.want, "would replace") {
			t.Errorf("filling gave %v and left %v, want %q", err, around, c.want)
		}
	}
	sound := tarOf(file("first", "changed"), file("last", strings.Repeat("x", 2000)))
	flipped := gzipped(sound)
	flipped[len(flipped)-6]++
	refused(t, flipped, "damaged")
	refused(t, sound[:2000], "damaged")
	refused(t, zipOf(file("first", "changed"))[:60], "damaged")
	refused(t, gzipped(append(sound, make([]byte, 2<<20)...)), "over 1.0 MiB")
	refused(t, tarOf(member{kind: tar.TypeLink, name: "l", text: "../x"}), "hard link")
	refused(t, tarOf(symlink("a/s", ".."), member{kind: tar.TypeLink, name: "l", text: "a/s"}), "hard link")
	refused(t, []byte("<html>"), "not a tar")
	refused(t, nil, "not a tar")
}

func TestFilesAreAlwaysWholeWhileManyUnpack(t *testing.T) {
	dir, text := t.TempDir(), strings.Repeat("whole", 20_000)
	data := tarOf(file("d/f", text), member{kind: tar.TypeLink, name: "d/h", text: "d/f"})
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for range 10 {
				err := unpack(t, data, dir)
				if got, _ := os.ReadFile(dir + "/d/h"); err != nil || string(got) != text {
					t.Errorf("got %d bytes, %v", len(got), err)
				}
			}
		})
	}
	all.Wait()
	if got := listing(t, dir); len(got) != 3 {
		t.Errorf("%d files are left", len(got))
	}
}

// FuzzUnpack has either nothing change, or nothing lead outside.
func FuzzUnpack(f *testing.F) {
	f.Add([]byte("0a/b x\n2l a/..\n5d \n1h a/b"))
	f.Add([]byte("2a .\n2b/c ../a/.."))
	f.Add(zipOf(file("a", "text"), symlink("l", "a")))
	f.Add(gzipped(tarOf(file("a", "text"))))
	f.Fuzz(func(t *testing.T, input []byte) {
		// Few changes to an archive's bytes get past its checksums, so the input is also read as a list.
		var members []member
		for line := range strings.SplitSeq(string(input), "\n") {
			if name, text, _ := strings.Cut(line, " "); name != "" {
				members = append(members, member{name[0], name[1:], text, 0o644})
			}
		}
		for _, data := range [][]byte{input, tarOf(members...)} {
			top, _ := filepath.EvalSymlinks(t.TempDir())
			dir := filepath.Join(top, "to")
			err := unpack(t, data, dir)
			for name := range listing(t, top) {
				end, dangling := filepath.EvalSymlinks(filepath.Join(top, name))
				if err != nil || dangling == nil && !strings.HasPrefix(end+"/", dir+"/") {
					t.Fatalf("%q leads to %q after %v", name, end, err)
				}
			}
			if fill(t, data, dir+"2") == nil && (err != nil || !maps.Equal(listing(t, dir), listing(t, dir+"2"))) {
				t.Fatalf("filling gave %q, and unpacking %v", listing(t, dir+"2"), err)
			}
		}
	})
}
