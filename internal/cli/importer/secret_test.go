package importer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest"
)

// printed is all that an import shows, on stdout and on stderr.
func printed(result Result, err error) string {
	text := fmt.Sprint(err, result.YAML, result.Notes)
	for _, secret := range result.Secrets {
		text += secret.Name + secret.From
	}
	return strings.ToLower(text)
}

// Each value has zq in every part that must stay hidden.
var secretValues = []string{
	"https://hooks.slack.com/services/Tzq/Bzq/zqX",
	"zqswordfish", "zq horse zq battery", "ZQ12-ZQ34", "/zq9/Zq+zq=", "-pzq", "--token=zq",
	"k9$zqtail", `"k9$zqtail"`, "k9${zqtail}", "k9${zqtail", "zq${A:?zq}", `"zq`, "zq\nzq!", "zq\nAAzqAAzqAAzqAAzq==",
	"'zq\nzq=$zq'",
	"https://zq@sentry.example/1", "postgres://u:zq/zq@db/x", "postgres://zq9@db/x?zq=zq", "http://db:8000/hook/zq",
	"http://db/zq",
	"redis://:zq@db:6379", "Host=db;Token=zq;Password=zq", `{"zq":"db","zq":1}`, "zq@db", "zq:zq", "db,zq.example",
}

func TestNoPartOfAnEnvFilesValueIsPrinted(t *testing.T) {
	const db = "services:\n  db: {image: postgres}\n  a:\n    "
	const a = db + "image: a\n    "
	uses := map[string]string{
		"everywhere": a + "environment: [X, Y=-$X-]\n    env_file: .env\n    command: [run, $X]\n" +
			"    entrypoint: sh -c \"run $X\"\n    " +
			"healthcheck: {test: [CMD, check, $X]}\n    labels: {l: $X}\n    hostname: $X\n    configs: [c, d, e]\n" +
			"configs: {c: {content: a $X}, d: {environment: X}, e: {file: .env}}",
		"included":   "include: [sub/c.yaml]",
		"a port":     a + "ports: [$X]",
		"a number":   a + "scale: $X",
		"a size":     a + "mem_limit: $X",
		"a duration": a + "stop_grace_period: $X",
		"a message":  a + "user: ${NONE:?$X}",
	}
	for _, value := range secretValues {
		env := "X=" + value + "\n"
		for name, text := range uses {
			files := map[string]string{
				"c.yaml":     text,
				"sub/c.yaml": a + "environment: [X, Y=$X]",
				"sub/.env":   env,
				".env":       env,
			}
			if name == "included" {
				delete(files, ".env")
			}
			inFolder(t, files)
			if got := printed(Import(t.Context(), parseArgs("c.yaml"))); strings.Contains(got, "zq") {
				t.Errorf("%q, as %s: %s", value, name, got)
			}
		}
		inFolder(t, map[string]string{"Procfile": "web: a", "e": env})
		fromShell := fromStdin(a+"environment: [X, Y=$X]", "X="+value)
		for _, options := range []Options{parseArgs("Procfile --env-file=e"), fromShell} {
			if got := printed(Import(t.Context(), options)); strings.Contains(got, "zq") {
				t.Errorf("%q, in %s: %s", value, options.Paths, got)
			}
		}
	}
}

func TestADollarInAPasswordIsNotedByItsVariable(t *testing.T) {
	inFolder(t, map[string]string{".env": "A=1\nDB_PASSWORD=k9$tail\n"})
	result := mustImport(t, fromStdin("services: {a: {image: a, environment: [DB_PASSWORD]}}"))
	got := transcript(result)
	if !strings.Contains(got, ".env:2: DB_PASSWORD: its value has a $") || strings.Contains(got, "tail") {
		t.Error(got)
	}
}

func TestEnvFilesValuesStillWork(t *testing.T) {
	// An empty second text means that the value is written out as it is.
	for line, want := range map[string]string{
		"RAILS_ENV=production":                   "",
		"X=info":                                 "",
		"X=4":                                    "",
		"X=512M":                                 "",
		"X=1.4.2":                                "",
		"TZ=Europe/Oslo":                         "",
		"LANG=en_US.UTF-8":                       "",
		"POSTGRES_USER=shop":                     "",
		"AWS_REGION=eu-west-1":                   "",
		"ALLOWED_HOSTS=example.com,localhost":    "",
		"X=--workers 4":                          "",
		"KEY_FILE=/run/secrets/api_key":          "",
		"SITE_URL=https://shop.example.com":      "",
		"X=":                                     "",
		"X=shop":                                 "<shop>",
		"PIN=1234":                               "<1234>",
		"VAULT_CODE=4821":                        "<4821>",
		"DB_PASSWORD=db":                         "<db>",
		"X=https://u:p@example.com/a":            "<https://u:p@example.com/a>",
		"DB_HOST=db":                             "${app.db.host}",
		"X=db:5432":                              "${app.db}",
		"X=redis://db:5432/0":                    "redis://${app.db}/0",
		"X=postgres://u:p4@db/a?sslmode=disable": "postgres://u:<p4>@${app.db}/a?sslmode=disable",
		"DSN=postgres://db:${PW}@${H}:5432/a":    "postgres://db:<p4>@${app.db}/a",
		"X=jdbc:postgresql://db/a?token=T0k":     "jdbc:postgresql://${app.db}/<a?token=T0k>",
		"X=u:${PW}@tcp(db:5432)/a":               "u:<p4>@tcp(${app.db})/a",
		"X=http://db:5432/hook/T0k":              "http://${app.db}/<hook/T0k>",
		"X=Host=db;Port=5432;User=u;Password=p4": "Host=${app.db.host};Port=${app.db.port};User=u;Password=<p4>",
	} {
		inFolder(t, map[string]string{".env": "PW=p4\nH=db\n" + line})
		result := mustImport(t, fromStdin("services: {a: {image: a, env_file: .env}, db: {image: postgres}}"))
		name, value, _ := strings.Cut(line, "=")
		got := loaded(t, result)["a"].Env[name]
		for _, secret := range result.Secrets {
			got = strings.ReplaceAll(got, model.SecretReference(secret.Name), "<"+string(secret.Value)+">")
		}
		if want == "" {
			want = value
		}
		if got != want {
			t.Errorf("%s became %s; want %s", line, got, want)
		}
	}
}

func loaded(t *testing.T, result Result) map[string]*model.Spec {
	t.Helper()
	bundle, err := manifest.Load([]string{"-"}, strings.NewReader(result.YAML), nil)
	if err != nil {
		t.Fatal(err)
	}
	specs := map[string]*model.Spec{}
	for _, app := range bundle.Apps {
		specs[app.Name] = app.Spec
	}
	return specs
}

func TestNamesPathsAndNumbersFromAnEnvFileResolve(t *testing.T) {
	inFolder(t, map[string]string{
		".env": "R=registry.example:5000/acme\nT=sha-3f9A\nP=127.0.0.1:81:8081\nD=../Data 1\nM=268435456\n" +
			"E=X1.env\nW=/srv/App1\nU=/Pre1",
		"X1.env": "A=1",
	})
	spec := loaded(t, mustImport(t, fromStdin(`services:
  a: {image: "${R}/a:${T}", ports: [$P], volumes: ["${D}:/data"], mem_limit: $M,
    env_file: $E, working_dir: $W, environment: [T, "B=http://b:80$U"]}
  b: {image: b}`)))["a"]
	got := fmt.Sprintln(spec.Image.Name, spec.Image.Port, spec.Stateful.GetVolume(), spec.MemoryLimit,
		spec.Dir, spec.Env)
	const want = "registry.example:5000/acme/a:sha-3f9A 8081 /data 268435456 /srv/App1 map[A:1 " +
		"B:http://${app.b}/${secret.u-path} T:${secret.t}]\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}
