package sim_test

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const marker = "//mutant:"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// buildMutants returns a test binary that has every mutant. $MUTANT names the one that is switched on.
func buildMutants(t *testing.T) string {
	folder := t.TempDir()
	replace := map[string]string{}
	for path, source := range patchedSources(t) {
		replace[path] = filepath.Join(folder, fmt.Sprint(len(replace), ".go"))
		check(t, os.WriteFile(replace[path], []byte(source), 0o644))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	check(t, err)
	overlayPath := filepath.Join(folder, "overlay.json")
	check(t, os.WriteFile(overlayPath, overlay, 0o644))

	binary := filepath.Join(folder, "mutants")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlayPath, "-o", binary)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the mutants: %v\n%s", err, output)
	}
	return binary
}

// patchedSources returns, by path, each file under internal/ that has a marker, and the switch for its package.
func patchedSources(t *testing.T) map[string]string {
	unmarked := map[string]mutant{}
	for _, m := range mutants {
		unmarked[m.name] = m
	}
	internal, err := filepath.Abs("..")
	check(t, err)
	sources := map[string]string{}
	check(t, filepath.WalkDir(internal, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		if !strings.Contains(string(source), marker) {
			return err
		}
		sources[path] = patch(t, path, string(source), unmarked)
		folder := filepath.Dir(path)
		sources[filepath.Join(folder, "mutant.go")] = fmt.Sprintf(
			`package %s; import "os"; var mutant = os.Getenv("MUTANT")`, filepath.Base(folder))
		return nil
	}))
	for name := range unmarked {
		t.Fatalf("no rule is marked %s%s", marker, name)
	}
	return sources
}

// patch puts the wrong code beside the right code at each of a file's markers, and takes those out of unmarked.
func patch(t *testing.T, path, source string, unmarked map[string]mutant) string {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, source, parser.ParseComments)
	check(t, err)
	// From the end, so that the offsets of what is left stay right.
	for _, comments := range slices.Backward(file.Comments) {
		_, name, marked := strings.Cut(comments.List[len(comments.List)-1].Text, marker)
		if !marked {
			continue
		}
		m, known := unmarked[name]
		if !known {
			t.Fatalf("%s: the mutant %s is unknown, or marked twice", path, name)
		}
		delete(unmarked, name)

		node := markedCode(file, comments.End())
		start, end := positions.Position(node.Pos()).Offset, positions.Position(node.End()).Offset
		right := source[start:end]
		form := "if mutant == %[1]q { %[2]s } else { %[3]s }"
		if _, isExpression := node.(ast.Expr); isExpression {
			form = "(mutant == %[1]q && (%[2]s) || mutant != %[1]q && %[3]s)"
			right = "(" + right + ")"
		}
		wrong := strings.ReplaceAll(withNames(m.wrong, node), "$0", right)
		source = source[:start] + fmt.Sprintf(form, name, wrong, right) + source[end:]
	}
	return source
}

// markedCode returns what a mutant replaces of the first statement after its marker.
func markedCode(file *ast.File, after token.Pos) ast.Node {
	for node := range ast.Preorder(file) {
		if node.Pos() < after {
			continue
		}
		switch node := node.(type) {
		case *ast.IfStmt:
			return node.Cond
		case *ast.CaseClause:
			return node.List[0]
		case *ast.ReturnStmt:
			return node.Results[0]
		case *ast.AssignStmt:
			if node.Tok == token.DEFINE {
				return node.Rhs[0]
			}
		}
		return node
	}
	return nil
}

// withNames replaces $1, $2 and so on by the names in some code. Fields and methods do not count.
func withNames(text string, code ast.Node) string {
	var names []string
	selected := map[*ast.Ident]bool{}
	for node := range ast.Preorder(code) {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			selected[node.Sel] = true
		case *ast.Ident:
			if !selected[node] && !slices.Contains(names, node.Name) {
				names = append(names, node.Name)
			}
		}
	}
	for i, name := range names {
		text = strings.ReplaceAll(text, fmt.Sprint("$", i+1), name)
	}
	return text
}
