package manifest

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
)

// minimal is a valid app of two lines, for a test to add to.
const minimal = "name: web\ncommand: [server]\n"

func loadText(text string, vars map[string]string) ([]*model.Manifest, error) {
	bundle, err := Load([]string{"-"}, strings.NewReader(text), vars)
	if err == nil {
		err = checkSchema(text) // So the schema must take all that any test loads.
	}
	return bundle.Apps, err
}

func mustLoad(t *testing.T, text string, vars map[string]string) *model.Manifest {
	t.Helper()
	apps, err := loadText(text, vars)
	if err != nil || len(apps) != 1 {
		t.Fatalf("got %d apps and the error %v", len(apps), err)
	}
	return apps[0]
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	for name, text := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestEveryFieldHoweverTheFileIsSaved(t *testing.T) {
	seconds := func(n int64) *durationpb.Duration { return &durationpb.Duration{Seconds: n} }
	want := &model.Manifest{
		Name:      "web",
		Instances: new(int32(3)),
		Routes:    []*model.Route{{Host: "*.example.com"}, {Host: "example.com", Path: "/api"}},
		Spec: &model.Spec{
			Command:      &model.Command{Args: []string{"./server", "--port", "${PORT}"}},
			Dir:          "/srv/web",
			User:         "web",
			Env:          map[string]string{"GREETING": "héllo 😀", "VERSION": "1.10"},
			ExtraPorts:   []string{"admin"},
			Protocol:     model.Protocol_PROTOCOL_H2C,
			Ready:        &model.Probe{Check: &model.Probe_Http{Http: "/healthz"}, Every: seconds(1)},
			Live:         &model.Probe{Check: &model.Probe_Tcp{Tcp: true}, Timeout: seconds(2), Failures: 5},
			Memory:       1536 << 20,
			Tags:         []string{"disk=ssd", "gpu"},
			Strategy:     model.Strategy_STRATEGY_RECREATE,
			Surge:        2,
			StartTimeout: seconds(90),
			DrainTimeout: seconds(3600),
			StopTimeout:  seconds(0),
			OnCrash:      &model.CrashPolicy{Immediate: new(int32(0)), Backoff: seconds(5), MaxBackoff: seconds(60)},
			Files:        map[string]*model.File{"conf/app.conf": {Content: "listen ${PORT}\n\tquiet \n"}},
		},
	}
	forms := map[string]func(string) string{
		"clean":            func(s string) string { return s },
		"BOM":              func(s string) string { return "\uFEFF" + s },
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":               func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"Ctrl-Z":           func(s string) string { return s + "\x1a" },
		"UTF-16LE, BOM":    func(s string) string { return inUTF16("\uFEFF"+s, binary.LittleEndian) },
		"UTF-16BE, BOM":    func(s string) string { return inUTF16("\uFEFF"+s, binary.BigEndian) },
		"empty documents":  func(s string) string { return "---\n---\n# none\n---\n" + s + "---\n...\n---\n" },
		"joined with BOMs": func(s string) string { return "\uFEFF# first\n---\n\uFEFF" + s },
		"directive":        func(s string) string { return "%YAML 1.2\n---\n" + s },
	}
	for _, file := range []string{"full.yaml", "full.json"} {
		for name, form := range forms {
			t.Run(file+"/"+name, func(t *testing.T) {
				text := form(readFile(t, filepath.Join("testdata", file)))
				wantEqual(t, mustLoad(t, text, nil), want)
			})
		}
	}
}

func TestScalarsKeepTheirWrittenText(t *testing.T) {
	for _, text := range []string{
		"1.10", "0x1F", "007", "0o7", "no", "True", "1e3", "1_000", "+1", ".inf", "12:30", "2001-01-01",
		"99999999999999999999", "a\tb", "a\u2028b", "http://a:1/?b=c#d", "\U000F0000${A}",
	} {
		spec := mustLoad(t, "name: web\ncommand: [server, "+text+"]\nenv:\n  A: "+text+"\n", nil).Spec
		wantEqual(t, []string{spec.Command.Args[1], spec.Env["A"]}, []string{text, text})
	}
}

func TestSpellingsOfOneApp(t *testing.T) {
	for name, pair := range map[string][2]string{
		"order":        {"routes: [b.test, a.test]\ntags: [b, a, b]", "routes: [a.test, b.test]\ntags: [a, b]"},
		"list of one":  {"routes: a.test\ntags: a", "routes: [a.test]\ntags: [a]"},
		"empty fields": {"env:\n  # A: b\nlive:\ninstances: null\nkind:", ""},
		"whole number": {"version: 1.0\ninstances: 3.0", "instances: 3"},
		"alias":        {"env: {A: &a b, B: *a}", "env: {A: b, B: b}"},
		"merge": {"ready: &p {http: /a, every: 1s}\nlive: {every: 9s, <<: *p}",
			"ready: {http: /a, every: 1s}\nlive: {http: /a, every: 9s}"},
		"merged list":  {"env: {<<: [{A: a}, {A: b, B: b}]}", "env: {A: a, B: b}"},
		"tag":          {"env: {A: !!str 1}", `env: {A: "1"}`},
		"escape":       {`env: {A: "\U000F0000${B}"}`, "env: {A: '\U000F0000${B}'}"},
		"kept in text": {"env: {A: '“a\u00a0b”'}", `env: {A: "\u201ca\u00a0b\u201d"}`},
	} {
		t.Run(name, func(t *testing.T) {
			wantEqual(t, mustLoad(t, minimal+pair[0], nil), mustLoad(t, minimal+pair[1], nil))
		})
	}
}

func TestDirStartsAtTheManifestsFolder(t *testing.T) {
	for text, want := range map[string]string{
		"command: [server]":            "",
		"command: [./server]":          "HERE",
		"command: ../server --quiet":   "HERE",
		"command: [./server]\ndir: ''": "",
		"command: [a]\ndir: b/../c/":   "HERE/c",
		"command: [./a]\ndir: /srv//b": "/srv/b",
	} {
		text = "name: web\n" + text
		folder := writeFiles(t, map[string]string{"apps/web.yaml": text})
		t.Chdir(folder)
		bundle, err := Load([]string{"apps/web.yaml"}, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		wantEqual(t, bundle.Apps[0].Spec.Dir, strings.Replace(want, "HERE", folder+"/apps", 1))
		wantEqual(t, mustLoad(t, text, nil).Spec.Dir, strings.Replace(want, "HERE", folder, 1))
	}
}

func TestPathsAreReadInOrder(t *testing.T) {
	app := func(name string) string { return `{"name": "` + name + `", "command": "x"}` + "\n" }
	folder := writeFiles(t, map[string]string{
		"3.yaml": app("d"), "2.json": app("c"), "1.yml": app("b") + "---\n" + app("a"), "0.yaml": "# none\n",
		"notes.txt": "?", ".#3.yaml": "?", "old.yaml/4.yaml": "?",
	})
	bundle, err := Load([]string{folder, "-"}, strings.NewReader(app("e")), nil)
	if err != nil {
		t.Fatal(err)
	}
	names := ""
	for _, app := range bundle.Apps {
		names += app.Name
	}
	wantEqual(t, names, "bacde")
}

func TestProblemsAcrossFiles(t *testing.T) {
	t.Chdir(writeFiles(t, map[string]string{
		"a.yaml":       minimal + "routes: [z.test, a.test]\n",
		"b.yaml":       "\n" + minimal,
		"c.yaml":       "name: api\ncommand: x\nroutes:\n- c.test\n- A.test/\n",
		"empty.yaml":   "---\n",
		"docs/read.me": "",
	}))
	bundle, err := Load([]string{"a.yaml", "b.yaml", "c.yaml", "empty.yaml", "docs", "\x1b[2J.yaml"}, nil, nil)
	if bundle.Apps != nil || err == nil {
		t.Fatalf("got %v and the error %v", bundle.Apps, err)
	}
	wantEqual(t, err.Error(), `b.yaml:2: the app "web" is also described at a.yaml:1; rename or remove one
c.yaml:5: the route "a.test" is also claimed at a.yaml:3; give it to one app
empty.yaml: it describes no app; write at least a name and a command
docs: the folder has no *.yaml, *.yml or *.json file; name a file, or the folder that holds them
\x1b[2J.yaml: no such file or directory; check the path and its permissions`)
}
