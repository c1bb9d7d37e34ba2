package importer

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"

	"github.com/compose-spec/compose-go/v2/schema"
	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"github.com/sirupsen/logrus"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest"
)

var update = flag.Bool("update", false, "rewrite the results in testdata")

// inFolder moves to a new folder that has these files.
func inFolder(t testing.TB, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
}

func parseArgs(args string) Options {
	options := Options{Environ: []string{"FROM_SHELL=yes", "UNUSED_TOKEN=hunter9"}}
	for arg := range strings.FieldsSeq(args) {
		switch name, value, _ := strings.Cut(arg, "="); name {
		case "--name":
			options.Name = &value
		case "--profile":
			options.Profiles = append(options.Profiles, value)
		case "--env-file":
			options.EnvFiles = append(options.EnvFiles, value)
		default:
			options.Paths = append(options.Paths, arg)
		}
	}
	return options
}

func mustImport(t *testing.T, options Options) Result {
	t.Helper()
	result, err := Import(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func fromStdin(text string, environ ...string) Options {
	return Options{Paths: []string{"-"}, Stdin: strings.NewReader(text), Environ: environ}
}

func transcript(result Result) string {
	var out strings.Builder
	for _, note := range result.Notes {
		fmt.Fprintln(&out, note)
	}
	for _, secret := range result.Secrets {
		fmt.Fprintf(&out, "secret %s = %q, from %s\n", secret.Name, secret.Value, secret.From)
	}
	return out.String() + withoutComments("\n"+result.YAML)
}

func withoutComments(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "#") {
			out.WriteString(line)
		}
	}
	return out.String()
}

func asUTF16(text string) string {
	data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\uFEFF"+text)))
	return string(data)
}

// Each archive has a command line, its files and the result, which -update rewrites.
func TestEachExampleGivesItsResultAlsoWhenSavedOnWindows(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	if len(paths) == 0 {
		t.Fatal("there are no examples")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { testExample(t, path) })
	}
}

func testExample(t *testing.T, path string) {
	path, _ = filepath.Abs(path)
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, f := range archive.Files {
		files[f.Name] = string(f.Data)
	}
	inFolder(t, files)
	result := mustImport(t, parseArgs(files["args"]))
	got := transcript(result)
	if *update {
		archive.Files = slices.DeleteFunc(archive.Files, func(f txtar.File) bool { return f.Name == "result" })
		archive.Files = append(archive.Files, txtar.File{Name: "result", Data: []byte(got)})
		if err := os.WriteFile(path, txtar.Format(archive), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(files["result"], got); diff != "" {
		t.Error(diff)
	}
	for _, note := range result.Notes {
		if !strings.Contains(result.YAML, "# "+note.brief()+"\n") {
			t.Errorf("no comment has the note %s", note)
		}
	}
	if strings.Contains(result.YAML, "hunter") {
		t.Errorf("a secret is written out:\n%s", result.YAML)
	}

	// compose-go itself reads an included file's .env, and only as UTF-8.
	for name, text := range files {
		if name != "key.txt" && name != "db/.env" {
			files[name] = asUTF16(strings.ReplaceAll(text, "\n", "\r\n"))
		}
	}
	options := parseArgs(string(archive.Files[0].Data))
	inFolder(t, files)
	if diff := cmp.Diff(result.YAML, mustImport(t, options).YAML); diff != "" {
		t.Errorf("saved on Windows, the files give:\n%s", diff)
	}
}

// sample makes a value that fits a part of Compose's schema.
func sample(definitions map[string]any, part map[string]any) any {
	if ref, ok := part["$ref"].(string); ok {
		return sample(definitions, definitions[filepath.Base(ref)].(map[string]any))
	}
	for _, choices := range []any{part["oneOf"], part["anyOf"]} {
		if choices, ok := choices.([]any); ok {
			return sample(definitions, choices[0].(map[string]any))
		}
	}
	if words, ok := part["enum"].([]any); ok {
		return words[0]
	}
	switch kind := fmt.Sprint(part["type"]); {
	case strings.Contains(kind, "boolean"):
		return true
	case strings.Contains(kind, "integer"), strings.Contains(kind, "number"):
		return 7
	case strings.Contains(kind, "array"):
		return []any{sample(definitions, part["items"].(map[string]any))}
	case strings.Contains(kind, "object"):
		return map[string]any{"x-sample": "one"}
	}
	return "7s"
}

// The keys come from compose-go's schema, so a newer one's are tried too.
func TestEveryKeyOfAServiceIsCarriedOverOrNamed(t *testing.T) {
	var spec struct {
		Definitions map[string]any `json:"$defs"`
	}
	if err := json.Unmarshal([]byte(schema.Schema), &spec); err != nil {
		t.Fatal(err)
	}
	keys := map[string]any{}
	for _, name := range []string{"service", "container_spec", "workload_spec"} {
		maps.Copy(keys, spec.Definitions[name].(map[string]any)["properties"].(map[string]any))
	}
	inFolder(t, nil)
	plain := mustImport(t, fromStdin(`{"services": {"a": {"image": "a"}}}`))
	tried := 0
	for name, part := range keys {
		text, _ := json.Marshal(map[string]any{
			"services": map[string]any{
				"a": map[string]any{"image": "a", name: sample(spec.Definitions, part.(map[string]any))},
			},
		})
		result, err := Import(t.Context(), fromStdin(string(text)))
		if err != nil {
			continue // The sample is not valid for this key, and nothing was printed.
		}
		tried++
		named := slices.ContainsFunc(result.Notes, func(note Note) bool {
			return strings.HasPrefix(note.key, "services.a."+name)
		})
		if carried := withoutComments(result.YAML) != withoutComments(plain.YAML); !named && !carried {
			t.Errorf("%s is lost in silence: %s gives\n%s", name, text, result.YAML)
		}
	}
	if tried < 70 {
		t.Errorf("only %d of %d keys were tried", tried, len(keys))
	}
}

// importedCaller imports a service a, given as the inside of a flow mapping, and returns it as the loader reads it.
func importedCaller(t *testing.T, a string, environ ...string) *model.Spec {
	t.Helper()
	result := mustImport(t, fromStdin(`services:
  a: {image: a, `+a+`}
  db: {image: postgres, container_name: pg_1}
  api: {image: api, expose: [8000, 9000]}
  sql: {image: registry.example/mssql/server}
`, environ...))
	bundle, err := manifest.Load([]string{"-"}, strings.NewReader(result.YAML), nil)
	if err != nil {
		t.Fatal(err)
	}
	return bundle.Apps[0].Spec
}

func TestAddressesInEnvBecomeReferences(t *testing.T) {
	inFolder(t, nil)
	const host, port = "${app.db.host}", "${app.db.port}"
	for written, want := range map[string]string{
		"X=postgres://db:db@db/db":           "X=postgres://db:db@${app.db}/db",
		"X=postgresql+psycopg://pg_1:5432":   "X=postgresql+psycopg://${app.db}",
		"X=u:p@tcp(db:5432)/x":               "X=u:p@tcp(${app.db})/x",
		"X=DB:5432":                          "X=${app.db}",
		"X=//db:5432":                        "X=//${app.db}",
		"X=api:8000,api:9000":                "X=${app.api},${app.api.host}:${app.api.port.p9000}",
		"X=http://api/v1":                    "X=http://${app.api.host}:${app.api.port.p80}/v1",
		"X=Host=db;Port=5432;User=db":        "X=Host=" + host + ";Port=" + port + ";User=db",
		"X=host=db user=db":                  "X=host=" + host + " port=" + port + " user=db",
		"X=Server=sql;Database=db":           "X=Server=${app.sql.host},${app.sql.port};Database=db",
		"DB_HOST=db|DB_PORT=5432":            "DB_HOST=" + host + "|DB_PORT=" + port,
		"DB_HOST=db":                         "DB_HOST=" + host + "|DB_PORT=" + port,
		"db.host=db":                         "db.host=" + host + "|db.port=" + port,
		"API_ADDR=api":                       "API_ADDR=${app.api}",
		"WORDPRESS_DB_HOST=db":               "WORDPRESS_DB_HOST=${app.db}",
		"A=db|B=/var/db:5432|C=db:17":        "",
		"A=http://db.example.com|B=mydb:543": "",
		"A=ftp://db:5432@example.com":        "",
		"ALLOWED_HOSTS=api|LISTEN=a:80":      "",
	} {
		list, _ := json.Marshal(strings.Split(written, "|"))
		var got []string
		for name, value := range importedCaller(t, "environment: "+string(list)).Env {
			got = append(got, name+"="+value)
		}
		slices.Sort(got)
		if want == "" {
			want = written
		}
		if strings.Join(got, "|") != want {
			t.Errorf("%s became %q; want %s", written, got, want)
		}
	}
}

func TestCommandsGetReferencesAndReadSecretsFromEnv(t *testing.T) {
	inFolder(t, nil)
	for written, want := range map[string]string{
		`"psql -h db -p 5432 db"`:           "psql|-h|${app.db.host}|-p|${app.db.port}|db",
		`"run --db-host=db --db-port=5432"`: "run|--db-host=${app.db.host}|--db-port=${app.db.port}",
		`"wait-for db:5432 -- run db 17"`:   "wait-for|${app.db}|--|run|db|17",
		`[sh, -c, "pg_isready -h db && run -p 80"]`: "sh|-c|pg_isready -h ${app.db.host} -p ${app.db.port} " +
			"&& run -p 80",
		`[sh, -c, "until nc -z db 5432; do :; done"]`: "sh|-c|until nc -z ${app.db.host} ${app.db.port}; do :; done",
		`[bash, -c, ": </dev/tcp/db/5432"]`:           "bash|-c|: </dev/tcp/${app.db.host}/${app.db.port}",
		`[echo, "$${app.db} $${secret.x} $${PORT}"]`:  "echo|$${app.db} $${secret.x} $${PORT}",
		`[sh, -ec, "a $PASS '$PASS' \"$PASS\""]`:      `sh|-ec|a "$SECRET_PASS" ''"$SECRET_PASS"'' "$${SECRET_PASS}"`,
	} {
		if got := strings.Join(importedCaller(t, "command: "+written, "PASS=hunter2").Command.Args, "|"); got != want {
			t.Errorf("%s became %s; want %s", written, got, want)
		}
	}
}

func TestInlineSecretsStayText(t *testing.T) {
	inFolder(t, nil)
	options := fromStdin(`services: {a: {image: a, environment: [DB_PASSWORD]}}`, "DB_PASSWORD=p${PORT}")
	options.InlineSecrets = true
	result := mustImport(t, options)
	if !strings.Contains(result.YAML, "DB_PASSWORD: p$${PORT}\n") || len(result.Secrets) > 0 {
		t.Error(transcript(result))
	}
}

func TestAProcfileInAnotherFolderKeepsItsSource(t *testing.T) {
	inFolder(t, map[string]string{"shop/Procfile": "release: ./migrate\nconsole: sh\nworker: ./work\n"})
	result := mustImport(t, parseArgs("shop/Procfile"))
	want, _ := filepath.Abs("shop")
	if err := os.WriteFile("shop/belay.yaml", []byte(result.YAML), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"-", "shop/belay.yaml"} {
		bundle, err := manifest.Load([]string{path}, strings.NewReader(result.YAML), nil)
		if err != nil || bundle.Folders[1].Path != want || bundle.Apps[1].Spec.Release.GetArgs()[2] != "./migrate" {
			t.Errorf("read as %s: %v, from\n%s", path, err, result.YAML)
		}
	}
}

func bomb(pattern string) string {
	text := "x-0: &a0 {k: v}\n"
	for i := range 12 {
		text += fmt.Sprintf("x-%d: &a%[1]d "+pattern+"\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	return text + "services: {a: {image: a}}"
}

func TestBadInputIsRefusedWithItsLineAndNoSecret(t *testing.T) {
	var logged bytes.Buffer
	logrus.SetOutput(&logged)
	defer logrus.SetOutput(os.Stderr)
	envBomb := "V0=0123456789\n"
	for i := range 40 {
		envBomb += fmt.Sprintf("V%d=$V%d$V%[2]d\n", i+1, i)
	}
	inFolder(t, map[string]string{
		"bomb.yaml":        bomb("[%s]"),
		"utf16.env":        asUTF16("KEY=hunter2\n"),
		"bomb.env":         envBomb,
		"bad.env":          "A=1\nKEY=\"hunter2\n",
		"sub/compose.yaml": "",
	})
	const a = "services:\n  a:\n    image: a\n    "
	for _, c := range [][3]string{
		{"Procfile", "web: a\n\nnonsense\nWeb: b\nw:\n", "Procfile:3: this line is not a process type"},
		{"Procfile", "web: a\n\nnonsense\nWeb: b\nw:\n", `Procfile:4: "Web" is already on line 1`},
		{"Procfile", "w:\n", `Procfile:1: "w" has no command`},
		{"Procfile", "web: a \\\n  b\n", "Procfile:1: a Procfile's command cannot go on"},
		{"Procfile", "# none\nrelease: a\n", "there is no process type to keep running"},
		{"Procfile", "web: \x1b[2J", "Procfile:1: there is a control character"},
		{"sub", "", "sub: this is a folder; name a Procfile or a Compose file, such as sub/compose.yaml"},
		{"c.yaml", "\n", "c.yaml: it is empty"},
		{"none", "", "none: no such file"},
		{"c.yaml", "# nothing\n", "there are no services"},
		{"c.yaml", "version: '3'\nservices: {}\n", "there are no services"},
		{"c.yaml", "services:\n", "there are no services"},
		{"c.yaml", "services: [a]\n", "there are no services"},
		{"c.yaml", "include: [none.yaml]\n", "none.yaml: no such file"},
		{"c.yaml", "web: {image: a}\n", "there are no services"},
		{"c.yaml", "just words\n", "c.yaml:1: this is not a Compose file"},
		{"c.yaml", "kind: App\nname: web\n", "this is a manifest"},
		{"app", "name: web\ncommand: a\n",
			"app:1: this is a manifest, and needs no import; give it to `belay apply -f`"},
		{"deploy", "apiVersion: apps/v1\nkind: Deployment\n",
			"this is a Kubernetes Deployment; belay neither runs nor imports it"},
		{"Dockerfile", "FROM a\n", "Dockerfile: this is a Dockerfile; belay builds no images"},
		{"Dockerfile.prod", "from a\n", "this is a Dockerfile"},
		{"prod.env", "token=hunter2\n", "this is an env file; give it to `belay import` as --env-file"},
		{"c.yaml", "x-a: &a {image: a}\n---\nservices: {a: *a}", "belongs to an earlier document"},
		{"c.yaml", a + "depends_on: [b]", "c.yaml:4: a depends on b, and there is no such service"},
		{"c.yaml", a + "depends_on: [a]", "c.yaml:4: there is a dependency cycle: a -> a"},
		{"c.yaml", a + "depends_on: [b]\n  b: {image: b, profiles: [p]}", "a depends on b, whose profile is off"},
		{"c.yaml", a + "user: $DB_PASSWORD", "services.a.user: ${DB_PASSWORD} would write a secret"},
		{"c.yaml", "services: [\n", "c.yaml:1: "},
		{"c.yaml", "#" + strings.Repeat("x", maxFileBytes), "over the limit of 1M"},
		{"c.yaml", bomb("[%s]"), "more than 25000 values"},
		{"c.yaml", bomb("{<<: [%s]}"), "more than 25000 values"},
		{"c.yaml", "services: &a {a: *a}", "nested more than 32 deep"},
		{"c.yaml", "include: [bomb.yaml]", "bomb.yaml:"},
		{"c.yaml", "include: [{path: sub/compose.yaml, env_file: utf16.env}]", "save it as UTF-8"},
		{"c.yaml", "include: [c.yaml]", "include cycle"},
		{"c.yaml", "include: [/dev/zero]", "/dev/zero: this is not a plain file"},
		{"c.yaml", "include: [oci://registry.example/stack]", "c.yaml:1: include[0]: belay fetches nothing"},
		{"c.yaml", a + "extends: {file: 'https://git.example/a.git', service: b}",
			"c.yaml:4: services.a.extends.file: belay fetches nothing"},
		{"c.yaml", a + "enviroment: {}", "c.yaml:4: services.a.enviroment: Compose has no such key"},
		{"c.yaml", a + `"\e[2J": 1`, "c.yaml:"},
		{"c.yaml", a + "image: b", `c.yaml:4: "image" is already set on line 3`},
		{"c.yaml", a + "ports: 80", "c.yaml:4: services.a.ports"},
		{"c.yaml", a + "ports: [1-60000, 2-60000]", "more than 25000 values"},
		{"c.yaml", a + "ports: [$DB_PASSWORD]", "--secrets inline"},
		{"c.yaml", a + "extends: {file: 7, service: b}", "not of the type"},
		{"c.yaml", a + "user: ${WHO:?}", "required variable WHO"},
		{"c.yaml", a + "user: ${WHO:?}", "set it in your shell or in .env"},
		{"c.yaml", a + "env_file: none.env", "c.yaml:4: services.a.env_file: there is no file none.env"},
		{"c.yaml", a + "env_file: bad.env", "bad.env:"},
		{"c.yaml", a + "env_file: bomb.env", `bomb.env: "V14" is over the limit of 120K`},
		{"c.yaml", a + "environment: [A=$$$DB_PASSWORD]", "a $ just before a secret"},
		{"c.yaml", a + "profiles: [p]", "pass --profile with one of p"},
		{"c.yaml", a + "scale: 20000", "c.yaml:2: as the app a: instances"},
		{"c.yaml", "services: {a: {image: '${NOT_SET}'}}", "neither an image"},
	} {
		if c[1] != "" {
			if err := os.WriteFile(c[0], []byte(c[1]), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		_, err := Import(t.Context(), Options{Paths: []string{c[0]}, Environ: []string{"DB_PASSWORD=hunter2"}})
		got := fmt.Sprint(err)
		acts := strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && unicode.IsControl(r) })
		if !strings.Contains(got, c[2]) || strings.Contains(got, "hunter") || acts {
			t.Errorf("%.80q: got %q; want %q", c[1], got, c[2])
		}
	}
	if logged.Len() > 0 {
		t.Errorf("compose-go logged %q", &logged)
	}
}

func TestNotesCannotLeaveTheirComments(t *testing.T) {
	inFolder(t, nil)
	result := mustImport(t,
		fromStdin(`services: {a: {image: a, volumes: [{type: tmpfs, target: "/t\nuser: root\e[2J"}]}}`))
	if !strings.Contains(result.YAML, "user: root") || strings.Contains(result.YAML, "\nuser") ||
		strings.Contains(transcript(result)+result.YAML, "\x1b") {
		t.Errorf("%q", result.YAML)
	}
}
