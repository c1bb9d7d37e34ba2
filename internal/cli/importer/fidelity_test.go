package importer

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/core/model"
)

// importedSpecs imports some services, and returns their apps as the loader reads them.
func importedSpecs(t *testing.T, services string) (map[string]*model.Spec, Result) {
	t.Helper()
	result := mustImport(t, fromStdin("services:\n  "+strings.ReplaceAll(services, "\n", "\n  ")))
	return loaded(t, result), result
}

func TestAReleaseInheritsNoCallToWhatWaitsForIt(t *testing.T) {
	inFolder(t, nil)
	const waits = "depends_on: {migrate: {condition: service_completed_successfully}}"
	const web = "migrate: {image: a, command: [up]}\nweb: {image: a, environment: [X=http://api:8000], " + waits + "}\n"
	for others, want := range map[string]string{
		"api: {image: b}":                "web",
		"api: {image: a, " + waits + "}": "api",
		"api: {image: b, " + waits + "}": "migrate",
		"api: {image: b, environment: [X=auth:81]}\nauth: {image: b, " + waits + "}": "migrate",
		"api: {image: b, depends_on: [auth]}\nauth: {image: b, " + waits + "}":       "migrate",
		"api: {image: b, environment: [X=web:81]}":                                   "migrate",
		"api: {image: b, environment: [X=c:81]}\nc: {image: b, command: [api:81]}":   "web",
	} {
		if specs, result := importedSpecs(t, web+others); specs[want].GetRelease() == nil {
			t.Errorf("with %s, %s lacks the release:\n%s", others, want, result.YAML)
		}
	}
}

func TestWhatRunsOnceKeepsItsImagesEntrypoint(t *testing.T) {
	inFolder(t, nil)
	specs, result := importedSpecs(t, `seed: {image: python, command: [/seed.py]}
web: {image: a, depends_on: {seed: {condition: service_completed_successfully}}}`)
	if !specs["seed"].TaskImage().TakesCommand {
		t.Error(result.YAML)
	}
}

func TestAServiceKeepsItsPORT(t *testing.T) {
	inFolder(t, map[string]string{"all.env": "PORT=3000\n"})
	for service, want := range map[string]int32{
		"image: a, environment: [PORT=3000], expose: [9090, 3000]":                3000,
		"image: a, environment: [PORT=3000], ports: ['9229:9229']":                3000,
		"image: a, environment: [PORT=3000], ports: ['9090:9090']":                3000,
		"image: a, environment: [PORT=3000]":                                      3000,
		"image: a, env_file: all.env, ports: ['9229:9229']":                       3000,
		"image: nginx, env_file: all.env, ports: ['80:80'], expose: ['3000/tcp']": 3000,
		"image: a, env_file: all.env, ports: ['1025:1025', '8025:8025']":          8025,
		"image: postgres, env_file: all.env":                                      5432,
	} {
		specs, result := importedSpecs(t, "caller: {image: a, environment: [X=a:5432]}\na: {"+service+"}")
		if specs["a"].Image.Port != want {
			t.Errorf("%s lacks the port %d:\n%s", service, want, result.YAML)
		}
	}
	specs, result := importedSpecs(t,
		"worker: {image: a, environment: [PORT=3000]}\nweb: {image: a, env_file: all.env, expose: [9229]}")
	if specs["worker"].Image.Port != 0 || !strings.Contains(result.YAML, "env_file.PORT: 3000 became the main port") {
		t.Errorf("a guess is silent, or a worker has to listen:\n%s", result.YAML)
	}
}

func TestAUsersGroupAndAVolumesPathAreWrittenOut(t *testing.T) {
	inFolder(t, nil)
	specs, result := importedSpecs(t, `a: {image: a, user: "1000:1000", volumes: ["./data:/data"]}`)
	if a := specs["a"]; a.User != "1000:1000" || a.Stateful.GetVolume() != "/data" {
		t.Error(transcript(result))
	}
}

func TestEnvFilesThatWouldBeUploadedAreNamed(t *testing.T) {
	inFolder(t, map[string]string{"app/Procfile": "web: a", "app/.env": "", "app/conf/settings": "", "settings": ""})
	if err := os.Symlink("app/conf/settings", "link.env"); err != nil {
		t.Fatal(err)
	}
	for flags, want := range map[string][]string{
		"":                             nil,
		"--env-file=settings":          nil,
		"--env-file=app/.env":          nil,
		"--env-file=app/conf/settings": {"conf/settings"},
		"--env-file=link.env":          {"conf/settings"},
	} {
		var got []string
		for _, note := range mustImport(t, parseArgs("app/Procfile "+flags)).Notes {
			if strings.Contains(note.Text, ".belayignore") {
				got = append(got, note.key)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("with %q, the notes name %q; want %q", flags, got, want)
		}
	}
}
