package registry

import (
	"archive/tar"
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Config is an image's own settings.
type Config = v1.Config

// Healthcheck is a Dockerfile's HEALTHCHECK, for a Config.
type Healthcheck = v1.HealthConfig

// Image is one to build.
type Image struct {
	Config
	Layers []*Layer
	// Architecture is the machine's unless it is set.
	Architecture string
	// StartInterval belongs to the Healthcheck, whose type lacks it.
	StartInterval time.Duration
}

func (i Image) build() (v1.Image, error) {
	image, err := mutate.ConfigFile(mutate.MediaType(empty.Image, types.OCIManifestSchema1), &v1.ConfigFile{
		OS:           "linux",
		Architecture: cmp.Or(i.Architecture, runtime.GOARCH),
		Config:       i.Config,
		RootFS:       v1.RootFS{Type: "layers"},
	})
	for _, layer := range i.Layers {
		if err == nil { // Compressing would take most of a test's time.
			image, err = mutate.AppendLayers(image, static.NewLayer(layer.bytes(), types.OCIUncompressedLayer))
		}
	}
	if err != nil {
		return nil, err
	}
	image = mutate.ConfigMediaType(image, types.OCIConfigJSON)
	if i.StartInterval != 0 {
		return withStartInterval(image, i.StartInterval)
	}
	return image, nil
}

// Layer is some files. Its methods make the folders on the way, and return it.
type Layer struct {
	t       testing.TB
	archive bytes.Buffer
	writer  *tar.Writer
	has     map[string]bool
}

// NewLayer is empty.
func NewLayer(t testing.TB) *Layer {
	l := &Layer{t: t, has: map[string]bool{"/": true}}
	l.writer = tar.NewWriter(&l.archive)
	return l
}

// Base is a layer with a shell and its tools, a /tmp, and the user app, whose number is 1000. It skips the
// test if the machine has no busybox.
func Base(t testing.TB) *Layer {
	t.Helper()
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		t.Skip("it needs busybox")
	}
	l := NewLayer(t).Program("/bin/busybox", busybox)
	tools, err := exec.Command(busybox, "--list").Output()
	l.must(err)
	for tool := range strings.FieldsSeq(string(tools)) {
		l.Link("/bin/"+tool, "busybox")
	}
	return l.Folder("/tmp", 0o1777, 0).Folder("/root", 0o700, 0).Folder("/home/app", 0o755, 1000).
		File("/etc/passwd", 0o644, "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n").
		File("/etc/group", 0o644, "root:x:0:\napp:x:1000:\nstaff:x:50:app\n")
}

func (l *Layer) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *Layer) bytes() []byte {
	l.must(l.writer.Close())
	return l.archive.Bytes()
}

func (l *Layer) add(header tar.Header, content io.Reader) *Layer {
	l.t.Helper()
	if l.has[header.Name] {
		return l
	}
	l.Folder(path.Dir(header.Name), 0o755, 0)
	l.has[header.Name], header.Name = true, header.Name[1:]
	l.must(l.writer.WriteHeader(&header))
	if content != nil {
		_, err := io.Copy(l.writer, content)
		l.must(err)
	}
	return l
}

// Folder adds one, owned by the user and the group that have this number.
func (l *Layer) Folder(name string, mode int64, owner int) *Layer {
	return l.add(tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode, Uid: owner, Gid: owner}, nil)
}

// File adds one of root's.
func (l *Layer) File(name string, mode int64, content string) *Layer {
	return l.add(tar.Header{Name: name, Mode: mode, Size: int64(len(content))}, strings.NewReader(content))
}

// Link adds a symbolic one.
func (l *Layer) Link(name, target string) *Layer {
	return l.add(tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}, nil)
}

// Copy adds one of the machine's files, or a folder with all that is in it. It follows links to files. It leaves
// out the files and folders whose names match one of some patterns.
func (l *Layer) Copy(name, from string, except ...string) *Layer {
	l.t.Helper()
	l.must(filepath.WalkDir(from, func(source string, entry fs.DirEntry, err error) error {
		target := name + strings.TrimPrefix(source, from)
		for _, pattern := range except {
			if matches, _ := path.Match(pattern, path.Base(source)); matches && err == nil && entry.IsDir() {
				return fs.SkipDir
			} else if matches {
				return err
			}
		}
		if err != nil || entry.IsDir() {
			l.Folder(target, 0o755, 0)
			return err
		}
		info, err := os.Stat(source)
		if err != nil || !info.Mode().IsRegular() {
			return nil // A link to nothing, or to a folder.
		}
		file, err := os.Open(source)
		if err != nil {
			return err
		}
		defer file.Close()
		l.add(tar.Header{Name: target, Mode: int64(info.Mode().Perm() | 0o444), Size: info.Size()}, file)
		return nil
	}))
	return l
}

var library = regexp.MustCompile(`(/\S+) \(0x`)

// Libraries adds those that some of the machine's programs need, and puts the ones that came with a program
// where any finds them.
func (l *Layer) Libraries(programs ...string) *Layer {
	l.t.Helper()
	needed, err := exec.Command("ldd", programs...).Output()
	l.must(err)
	for _, match := range library.FindAllStringSubmatch(string(needed), -1) {
		name := path.Clean(match[1])
		if !strings.HasPrefix(name, "/lib") {
			name = "/usr/lib/" + path.Base(name)
		}
		l.Copy(name, match[1])
	}
	return l
}

// Program adds one of the machine's programs, with the libraries that it needs.
func (l *Layer) Program(name, from string) *Layer {
	l.t.Helper()
	needed, _ := exec.Command("ldd", from).Output() // It fails for a static program.
	for _, match := range library.FindAllStringSubmatch(string(needed), -1) {
		l.Copy(path.Clean(match[1]), match[1])
	}
	return l.Copy(name, from)
}
