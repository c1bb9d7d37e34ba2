package install

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

// listed is a package, as go list describes it.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	Module          struct{ Main bool }
}

// checker type-checks a program for other systems, which takes seconds where compiling it takes minutes. It has the
// files that the compiler would have, and skips the function bodies of other modules. It cannot see what only the
// linker would.
type checker struct {
	files  *token.FileSet
	parsed map[string]*ast.File
}

func newChecker() *checker { return &checker{token.NewFileSet(), map[string]*ast.File{}} }

type importer func(path string) (*types.Package, error)

func (i importer) Import(path string) (*types.Package, error) { return i(path) }

func (c *checker) check(dir, program, target string) error {
	system, arch, _ := strings.Cut(target, "/")
	list := in(dir, []string{"GOOS=" + system, "GOARCH=" + arch, "CGO_ENABLED=0"},
		"go", "list", "-deps", "-buildvcs=false", "-json=ImportPath,Dir,GoFiles,ImportMap,Module", program)
	var problems bytes.Buffer
	list.Stderr = &problems
	output, err := list.Output()
	if err != nil {
		return fmt.Errorf("%w: %s", err, &problems)
	}

	checked := map[string]*types.Package{"unsafe": types.Unsafe}
	// Each package comes after those that it imports.
	for packages := json.NewDecoder(bytes.NewReader(output)); packages.More(); {
		var p listed
		if err := packages.Decode(&p); err != nil {
			return err
		}
		if checked[p.ImportPath] != nil {
			continue
		}
		files, err := c.parse(p)
		if err != nil {
			return err
		}
		config := types.Config{
			IgnoreFuncBodies: !p.Module.Main, Sizes: types.SizesFor("gc", arch),
			Importer: importer(func(path string) (*types.Package, error) {
				if mapped, ok := p.ImportMap[path]; ok {
					path = mapped
				}
				return checked[path], nil
			}),
		}
		checked[p.ImportPath], err = config.Check(p.ImportPath, c.files, files, nil)
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) parse(p listed) (files []*ast.File, err error) {
	for _, name := range p.GoFiles {
		path := filepath.Join(p.Dir, name)
		if c.parsed[path] == nil {
			c.parsed[path], err = parser.ParseFile(c.files, path, nil, parser.SkipObjectResolution)
			if err != nil {
				return nil, err
			}
		}
		files = append(files, c.parsed[path])
	}
	return files, nil
}

func TestBelayTypeChecksForEachSystem(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads all of belay's dependencies")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // Nearly all that it allocates stays in use.
	c := newChecker()
	for _, target := range []string{"linux/arm64", "darwin/arm64", "darwin/amd64"} {
		if err := c.check(cluster.Root(), "./cmd/belay", target); err != nil {
			t.Errorf("%s: %v", target, err)
		}
	}
}

func TestTheTypeCheckFindsWhatASystemLacks(t *testing.T) {
	dir := t.TempDir()
	const program = "package main\n\nimport \"syscall\"\n\nfunc main() { _, _ = syscall.Dup2, syscall.Gettid }\n"
	must(t, errors.Join(os.WriteFile(dir+"/go.mod", []byte("module example.test\n"), 0o644),
		os.WriteFile(dir+"/main.go", []byte(program), 0o644)))
	c := newChecker()
	must(t, c.check(dir, ".", "linux/amd64"))
	for target, lacks := range map[string]string{"linux/arm64": "syscall.Dup2", "darwin/arm64": "syscall.Gettid"} {
		if err := c.check(dir, ".", target); err == nil || !strings.Contains(err.Error(), "undefined: "+lacks) {
			t.Errorf("%s: got %v, want it to lack %s", target, err, lacks)
		}
	}
}
