package manifest

import (
	"encoding/binary"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

var update = flag.Bool("update", false, "rewrite the expected results in testdata")

// TestMain fixes the seed of the property tests, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

const problemsFile = "testdata/problems.txtar"

func TestEachWrongFileGivesItsProblems(t *testing.T) {
	archive := txtar.Parse([]byte(readFile(t, problemsFile)))
	for i := 0; i < len(archive.Files); i += 2 {
		input, want := archive.Files[i], &archive.Files[i+1]
		t.Run(input.Name, func(t *testing.T) {
			apps, err := loadText(string(input.Data), nil)
			if apps != nil || err == nil {
				t.Fatalf("got %v and the error %v", apps, err)
			}
			if *update {
				want.Data = []byte(err.Error() + "\n")
			}
			wantEqual(t, err.Error()+"\n", string(want.Data))
		})
	}
	if *update {
		if err := os.WriteFile(problemsFile, txtar.Format(archive), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func wantProblem(t *testing.T, text string, vars map[string]string, want string) {
	t.Helper()
	if _, err := loadText(text, vars); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func TestAProcfileIsSentToImport(t *testing.T) {
	path := filepath.Join(t.TempDir(), "Procfile")
	if err := os.WriteFile(path, []byte("web: ./server\nrelease: ./migrate\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Load([]string{path}, nil, nil)
	wantEqual(t, fmt.Sprint(err), path+":1: this is a Procfile, not a manifest; `belay import` turns it into manifests")
}

func TestABrokenEncodingIsRefusedAndChangesNoValue(t *testing.T) {
	const unmarked = "stdin:1: there is a NUL byte, as in UTF-16 without a byte order mark; " +
		"check that this is a text file, and save it as UTF-8"
	wide := inUTF16("\uFEFF"+minimal+"user: ", binary.LittleEndian)
	for text, want := range map[string]string{
		minimal + "user: caf\xe9\n":            "stdin:3: the text is not valid UTF-8",
		wide + "\x00\xd8a\x00":                 "stdin:3: the text is not valid UTF-8 or UTF-16",
		wide + "\x00\xd8":                      "stdin:3: the text is not valid UTF-8 or UTF-16",
		wide + "a":                             "stdin:3: the text is not valid UTF-8 or UTF-16",
		inUTF16(minimal, binary.LittleEndian):  unmarked,
		inUTF16(minimal, binary.BigEndian):     unmarked,
		"\uFEFF" + minimal + "user: caf\xe9\n": "stdin:3: the text is not valid UTF-8",
		"\x7fELF\x02\x01":                      "stdin:1: there is a control character, U+007F",
		"name: web\r\n\rcommand: \x1b[2J":      "stdin:3: there is a control character, U+001B",
		"\xff\xfe\x00\x00n\x00\x00\x00":        "stdin:1: there is a NUL byte",
		"name: web\ncommand: \"a\u0085b\"\n":   "stdin:2: there is a control character, U+0085",
	} {
		wantProblem(t, text, nil, want)
	}
}

func repeat(n int, format string) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, format, i)
	}
	return out.String()
}

// laughs returns anchors that each repeat the last ten times, by way of format.
func laughs(first, format string) string {
	text := "a0: &a0 " + first + "\n"
	for i := range 12 {
		text += fmt.Sprintf("a%d: &a%[1]d "+format+"\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	return text
}

// excess is a file that passes a limit, and a part of the error that it gets.
type excess struct{ name, text, want string }

func excesses() []excess {
	long := strings.Repeat("x", 100_000)
	return []excess{
		{"file size", strings.Repeat("#", maxFileBytes+1), "the file is over the limit of 2M"},
		{"nested lists", strings.Repeat("[", 100_000), "nested more than 32 deep"},
		{"nested mappings", strings.Repeat("{a: ", 50_000), "nested more than 32 deep"},
		{"nested blocks", strings.Repeat("- ", 50_000), "nested more than 32 deep"},
		{"items", "[" + strings.Repeat("a,", yamldoc.MaxValues) + "]", "more than 250000 commas"},
		{"directives", "# a\n" + repeat(10_000, "%%TAG !a%d! b\n"), "stdin:2: manifests have no use for %TAG"},
		{"aliases", laughs("x", "[%[2]s]"), "more than 250000 values"},
		{"merges", laughs("{a: b}", "{<<: [%[2]s]}"), "more than 250000 values"},
		{"aliased text", "a: &a " + long + "\nb: [" + strings.Repeat("*a,", 200) + "]", "more than 16M"},
		{"documents", repeat(maxDocuments+1, "---\nname: a%d\ncommand: x\n"), "more than 1000 documents"},
		{"name", "command: x\nname: " + long, `xxx"... is too long`},
		{"env", minimal + "env:\n" + repeat(1001, "  A%d: b\n"), "stdin:3: env: 1001 entries are too many"},
		{"app", minimal + "files:\n  a: &a {content: " + long + "}\n" + repeat(10, "  a%d: *a\n"),
			"over the limit of 1M"},
		{"apps",
			repeat(4, "---\nname: a%d\ncommand: x\nfiles:\n  a: &a {content: "+long+"}\n"+repeat(8, "  a%d: *a\n")),
			"over the limit of 3M"},
	}
}

func TestAFileOverALimitIsRefused(t *testing.T) {
	for _, c := range excesses() {
		t.Run(c.name, func(t *testing.T) { wantProblem(t, c.text, nil, c.want) })
	}
	wantProblem(t, minimal+"user: "+strings.Repeat("${var.a}", 200),
		map[string]string{"a": strings.Repeat("x", 100_000)}, "more than 16M")
}

func TestProblemsAreBounded(t *testing.T) {
	_, err := loadText(minimal+repeat(100, "field%d: x\n"), nil)
	wantEqual(t, strings.Count(fmt.Sprint(err), "unknown field"), yamldoc.MaxProblems)
}

// BenchmarkRefusal adds to the limits' tests the costliest ways known to fill a file.
func BenchmarkRefusal(b *testing.B) {
	fill := func(start, unit, end string) string {
		return start + strings.Repeat(unit, (maxFileBytes-len(start+end))/len(unit)) + end
	}
	for _, c := range append(excesses(),
		excess{name: "full of items", text: fill("", "-\n", "")},
		excess{name: "full of nested items", text: fill("", strings.Repeat("- ", 30)+"\n", "")},
		excess{name: "full of pairs", text: "[" + strings.Repeat("a: b,", yamldoc.MaxValues/2-1) + "]"},
		excess{name: "full of keys", text: repeat(180_000, "k%d: v\n")},
		excess{name: "full of comments", text: fill("a:\n", " #\n#\n", "b: c")},
		excess{name: "full of documents", text: fill("", "---\n", "")},
		excess{name: "full of blank lines", text: fill("a: |\n  b\n", "\n", "c: d")},
		excess{name: "full of tabs", text: fill(`a: "`, "\t", `"`)},
		excess{name: "full of references", text: fill(minimal+"user: ", "${a}", "")},
		excess{name: "full of anchors", text: repeat(150_000, "- &a%d b\n")},
	) {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := loadText(c.text, nil); err == nil {
					b.Fatal("it was accepted")
				}
			}
		})
	}
}
