package importer

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/envfile"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

const maxProblems = 10

// process is a line of a Procfile.
type process struct {
	name, command string
	at            position
}

func (p process) is(name string) bool { return strings.EqualFold(p.name, name) }

var processLine = regexp.MustCompile(`^([\pL\pN_.-]+)[ \t]*:\s*(.*)$`)

func parseProcfile(f file) ([]process, error) {
	var processes []process
	var problems []yamldoc.Problem
	first := map[string]int{}
	for i, line := range strings.Split(f.text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//") || line == "---" {
			continue
		}
		p, cause, fix := parseProcess(line)
		p.at = f.at(i + 1)
		if earlier := first[strings.ToLower(p.name)]; cause == "" && earlier != 0 {
			cause = fmt.Sprintf("%s is already on line %d", model.Quote(p.name), earlier)
			fix = "remove or rename one"
		}
		if cause == "" {
			processes = append(processes, p)
			first[strings.ToLower(p.name)] = i + 1
			continue
		}
		problems = append(problems, p.at.problem(cause, fix))
		if len(problems) == maxProblems {
			break
		}
	}
	switch {
	case len(problems) > 0:
		return nil, &yamldoc.Error{Problems: problems}
	case len(processes) > maxApps:
		return nil, f.at(0).inputError(fmt.Sprintf("there are more than %d process types", maxApps), "split the file")
	}
	return processes, nil
}

func parseProcess(line string) (p process, cause, fix string) {
	match := processLine.FindStringSubmatch(line)
	if match == nil {
		return p, "this line is not a process type and its command",
			`write a Procfile's line as "web: ./server", or start a Compose file with "services:"`
	}
	p = process{name: match[1], command: strings.TrimSpace(match[2])}
	switch {
	case p.command == "" || strings.HasPrefix(p.command, "#"):
		return p, model.Quote(p.name) + " has no command",
			`put it on the same line, or start a Compose file with "services:"`
	case strings.HasSuffix(p.command, `\`) && !strings.HasSuffix(p.command, `\\`):
		return p, "a Procfile's command cannot go on in the next line", "join the lines, or move them to a script"
	}
	return p, "", ""
}

// procfile makes an app of each process type.
func (im *importer) procfile(f file) ([]*app, error) {
	processes, err := parseProcfile(f)
	if err != nil {
		return nil, err
	}
	if len(im.Profiles) > 0 {
		return nil, f.at(0).inputError("a Procfile has no profiles", "leave out --profile")
	}
	env, err := im.procfileEnv(f)
	if err != nil {
		return nil, err
	}
	if !im.charge(f.at(0), len(env)*len(processes), 0) {
		return nil, im.firstError
	}
	var written []string
	for _, p := range processes {
		written = append(written, p.name)
	}
	names := im.appNames(written)
	var apps []*app
	var web *app
	var release *process
	for _, p := range processes {
		about := noteTarget{position: p.at, key: p.name}
		if lookalike := yamldoc.Lookalike(p.command); lookalike != nil {
			im.note(about, "%s, and bash takes it as text",
				strings.Replace(lookalike.Cause, ", which YAML does not read as a quote", "", 1))
		}
		if p.is("release") {
			release = &p
			continue
		}
		// An absolute path holds wherever the output goes. From its own folder, so does the dot.
		a := &app{source: f.folder, origin: p.at, Manifest: &model.Manifest{Name: names[p.name]}}
		if displayPath(f.folder) == "." {
			a.source = "."
		}
		about.app = a.Name
		im.noteRenamed(about, p.name)
		im.noteDyno(about, p.command)
		a.Spec = &model.Spec{
			Command:     bashCommand(f.folder, im.usePortVariable(about, p)),
			Env:         env,
			StopTimeout: durationpb.New(herokuStopTimeout),
		}
		switch {
		case p.is("web"):
			web = a
			a.Routes = []*model.Route{localRoute(a.Name)}
		case p.is("console") || p.is("rake"):
			a.Instances = new(int32(0))
			im.note(about, "it has no instances, since it is for running by hand; "+
				"use `belay task run --app %s -- COMMAND`", a.Name)
		}
		apps = append(apps, a)
	}
	if len(apps) == 0 {
		return nil, f.at(0).inputError("there is no process type to keep running",
			`write a line such as "web: ./server"`)
	}
	if web == nil {
		web = apps[max(0, slices.IndexFunc(apps, func(a *app) bool { return a.Instances == nil }))]
	}
	if release != nil {
		web.Spec.Release = bashCommand(f.folder, release.command)
		about := noteTarget{position: release.at, key: release.name, app: web.Name}
		im.noteReleaseTimeout(about)
		im.noteDyno(about, release.command)
	}
	im.noteUploadedEnv(f)
	im.noteHerokuDefaults(f, apps)
	return apps, nil
}

func (im *importer) noteRenamed(about noteTarget, written string) {
	if about.app != im.prefix+written {
		im.note(about, "the app is called %s, since a name has up to %d lower-case letters, digits and hyphens",
			about.app, model.MaxAppName)
	}
}

// procfileEnv reads the files of --env-file. A .env is not read unasked, since it is for a developer's own machine.
func (im *importer) procfileEnv(f file) (map[string]string, error) {
	if beside := filepath.Join(f.folder, ".env"); len(im.EnvFiles) == 0 && exists(beside) {
		im.note(f.about(".env"), dropped+"pass it as --env-file to give the apps its variables")
	}
	values := variables{}
	if err := im.readEnvFiles(im.EnvFiles, values, im.shell()); err != nil {
		return nil, err
	}
	spec := &model.Spec{Env: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		im.setEnv(noteTarget{position: values[name].from, key: name}, spec, name, values[name].text)
	}
	return spec.Env, nil
}

// noteUploadedEnv names the env files in a Procfile's folder that an upload would not know by their names.
func (im *importer) noteUploadedEnv(f file) {
	for _, path := range im.EnvFiles {
		name, err := filepath.Rel(realPath(f.folder), realPath(path))
		if err == nil && filepath.IsLocal(name) && exists(path) && !envfile.Is(name) {
			im.note(f.about(name),
				"it is uploaded with the folder, secrets and all, unless .belayignore lists it")
		}
	}
}

// realPath returns an absolute path without links, or nothing if there is no such file.
func realPath(path string) string {
	path, err := filepath.Abs(path)
	if err == nil {
		path, _ = filepath.EvalSymlinks(path)
	}
	return path
}
