package source

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/belay-run/belay/internal/manifest"
)

func TestRulesLeaveOutWhatGitWould(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("it needs git")
	}
	files := map[string]string{}
	for _, path := range []string{
		"keep", "a.log", "b.LOG", "#x", "!x", "sp ", "sp", "x*y", "xzy", "]", "-", "7", "été.txt", "new\nline",
		"build", "a+b",
		"a/a.log", "a/keep.log", "a/b/c", "a/b/a/b/d", "a/x/b/e", "a/build/f", "doc/a/b", "doc/z.txt", "ab/c",
		"config/x/config/key",
	} {
		files[path] = ""
	}
	dir := folderOf(t, files)
	git := func(args ...string) string {
		command := exec.CommandContext(t.Context(),
			"git", append([]string{"-c", "core.excludesFile=", "-C", dir}, args...)...)
		command.Env = []string{"GIT_CONFIG_NOSYSTEM=1"}
		out, err := command.Output()
		must(t, err)
		return string(out)
	}
	git("init", "--template=")
	for _, texts := range [][2]string{
		{"*.log"}, {"/*.log"}, {"*.log\n!keep.log"}, {"!keep.log\n*.log"}, {"a/\n!a/keep.log"}, {"a/*\n!a/keep.log"},
		{"a/**\n!a/keep.log"},
		{"build/"}, {"/build"}, {"a/b"}, {"**/a/b"}, {"**/b/"}, {"a/**/b"}, {"a/**/b/d"}, {"**/a/b/d"}, {"a/**/"},
		{"a**"}, {"a/b**c"}, {"/a*c"}, {"/a?b"},
		{"*\n!*/\n!*.txt\n!keep"}, {"/*\n!/a\n/a/*\n!/a/b"}, {"**\n!keep"}, {"*/"}, {"/"}, {"*/*"}, {"a/***/e"},
		{"#x\n\\!x"}, {"\\#x"}, {"sp  "}, {"sp\\  "}, {" sp"}, {"x\\*y"}, {"a+b"}, {"new*"}, {"é*"},
		{"[!a].*"}, {"[^a].*"}, {"[a-b].log"}, {"[]]"}, {"[a-]"}, {"[-a]"}, {"[!-]"}, {"[\\]7]"}, {"[[:digit:]]"},
		{"/a[!x]b"}, {"*.[Ll][Oo][Gg]"},
		{"*.log", "!a.log"}, {"", "/b\nbuild"}, {"", "b/c\n*.log"}, {"a/b", "!b"},
		{"**/config/key"}, {"*.log\n!a/"}, {"*.log\n!a"},
	} {
		write(t, dir, IgnoreFile, texts[0])
		write(t, dir, "a/"+IgnoreFile, texts[1])
		want := strings.FieldsFunc(git("ls-files", "-z", "--others", "--exclude-per-directory="+IgnoreFile),
			func(r rune) bool { return r == 0 })
		got := filesOf(scan(t, dir))
		isRules := func(path string) bool { return strings.HasSuffix(path, IgnoreFile) }
		if diff := cmp.Diff(slices.DeleteFunc(want, isRules), slices.DeleteFunc(got, isRules)); diff != "" {
			t.Errorf("%q: -git +ours:\n%s", texts, diff)
		}
	}
}

func TestAnIgnoreFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "é.env\n# logs\n\nlog/\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{
		clean, windows, "\ufeff" + windows, little, big, strings.ReplaceAll(clean, "\n", "\r"),
		strings.TrimSpace(clean),
		strings.ReplaceAll(clean, "\n", " \r\n"), strings.ReplaceAll(clean, "\n", "\t\n"),
		"é.env\n\ufefflog/", "# caf\xe9\n" + clean,
	} {
		dir := folderOf(t, map[string]string{
			IgnoreFile:  text,
			"app":       "",
			"é.env":     "",
			"log/a":     "",
			".git/HEAD": "",
			"lib/.git":  "",
		})
		if got := filesOf(scan(t, dir)); !slices.Equal(got, []string{"app"}) {
			t.Errorf("%q kept %q", text, got)
		}
	}
}

func TestARuleThatCouldNotWorkIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"a\n[abc":                             `line 2 of "lib/.belayignore", "[abc", has a "[" without`,
		`build\`:                              "ends with a backslash",
		"[z-a]":                               "a backward range",
		"./.env":                              `start it with "/"`,
		"\xe9.env":                            "is not UTF-8",
		"a\x00\n\x00":                         "is not text",
		strings.Repeat("a\n", maxIgnoreBytes): "over the limit of 256 KiB",
	} {
		_, err := Scan(t.Context(), folderOf(t, map[string]string{"lib/" + IgnoreFile: text, "app": ""}), "", Limits(),
			manifest.Recognise)
		wantError(t, err, want)
	}
}
