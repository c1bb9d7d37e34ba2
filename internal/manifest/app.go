package manifest

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

var (
	strategies = map[string]model.Strategy{
		"handover": model.Strategy_STRATEGY_HANDOVER,
		"recreate": model.Strategy_STRATEGY_RECREATE,
	}
	protocols = map[string]model.Protocol{
		"http1": model.Protocol_PROTOCOL_HTTP1,
		"h2c":   model.Protocol_PROTOCOL_H2C,
	}
)

// app reads a document of kind App.
func (d *document) app(root value) *model.Manifest {
	m := &model.Manifest{Spec: &model.Spec{}}
	root = d.withoutStateful(root, slices.Collect(maps.Keys(d.statefulFields(nil)))...)
	d.object(root, "name: web", d.appFields(m))
	d.defaultDir(m.Spec)
	return m
}

func (d *document) appFields(m *model.Manifest) fields {
	s := m.Spec
	known := fields{
		"name":          func(v value) { m.Name = d.text(v) },
		"instances":     func(v value) { m.Instances = new(d.integer(v)) },
		"command":       func(v value) { s.Command = d.command(v) },
		"dir":           func(v value) { s.Dir = d.dir(v) },
		"source":        func(v value) { s.Source = d.source(v, m) },
		"tls":           func(v value) { m.Tls = d.tls(v) },
		"memory_limit":  func(v value) { s.MemoryLimit = d.size(v) },
		"user":          func(v value) { s.User = d.text(v) },
		"env":           func(v value) { s.Env = d.env(v) },
		"routes":        func(v value) { m.Routes = items(d, v, d.route) },
		"protocol":      func(v value) { s.Protocol = choice(d, v, protocols) },
		"ready":         func(v value) { s.Ready = d.probe(v) },
		"live":          func(v value) { s.Live = d.probe(v) },
		"memory":        func(v value) { s.Memory = d.size(v) },
		"tags":          func(v value) { s.Tags = items(d, v, d.text) },
		"strategy":      func(v value) { s.Strategy = choice(d, v, strategies) },
		"surge":         func(v value) { s.Surge = d.positive(v) },
		"start_timeout": func(v value) { s.StartTimeout = d.duration(v) },
		"drain_timeout": func(v value) { s.DrainTimeout = d.duration(v) },
		"stop_timeout":  func(v value) { s.StopTimeout = d.duration(v) },
		"stop_signal":   func(v value) { s.StopSignal = d.signal(v) },
		"on_crash":      func(v value) { s.OnCrash = d.crashPolicy(v) },
		"files":         func(v value) { s.Files = d.files(v, s.Stateful != nil) },
	}
	maps.Copy(known, d.imageFields(s))
	maps.Copy(known, d.taskFields(s))
	return known
}

func (d *document) defaultDir(s *model.Spec) {
	if _, written := d.lines["dir"]; !written && needsDir(s) {
		s.Dir = d.folder
	}
}

// needsDir reports whether one of an app's commands is relative, and it has no folder but the manifest's.
func needsDir(s *model.Spec) bool {
	if s.Image != nil || s.Source != nil {
		return false
	}
	commands := append(s.TaskCommands(), s.Command)
	for _, hook := range s.Stateful.GetHooks() {
		commands = append(commands, hook.Command)
	}
	for _, guard := range s.Stateful.Guards() {
		commands = append(commands, guard.Command)
	}
	return slices.ContainsFunc(commands, isRelative)
}

// isRelative reports whether c names its program by a path that an empty scratch folder could not hold.
func isRelative(c *model.Command) bool {
	program := strings.TrimLeft(c.GetShell(), " \t\n\"'")
	if len(c.GetArgs()) > 0 {
		program = c.GetArgs()[0]
	}
	return strings.HasPrefix(program, "./") || strings.HasPrefix(program, "../")
}

func (d *document) command(v value) *model.Command {
	if v.shape == scalar {
		return &model.Command{Shell: d.text(v)}
	}
	return &model.Command{Args: items(d, v, d.argument)}
}

func (d *document) dir(v value) string {
	dir := d.text(v)
	switch {
	case dir == "":
		return ""
	case strings.HasPrefix(dir, "~"):
		d.fail(v, "only a shell knows what ~ stands for", "write the folder's whole path")
	case !filepath.IsAbs(dir):
		dir = filepath.Join(d.folder, dir)
	}
	return filepath.Clean(dir)
}

func (d *document) env(v value) map[string]string {
	env := map[string]string{}
	for name, entry := range d.entries(v, "{NAME: value}") {
		if entry.shape == nothing && strings.ContainsAny(name, ":=") {
			d.fail(entry, "there is no value", "put a colon and a space after the name")
		}
		env[name] = d.private(entry)
	}
	return env
}

func (d *document) files(v value, stateful bool) map[string]*model.File {
	files := map[string]*model.File{}
	for name, entry := range d.entries(v, `{app.conf: {content: "..."}}`) {
		file, problems, written := &model.File{}, len(d.problems), false
		known := fields{"content": func(v value) { file.Content, written = d.private(v), true }}
		if stateful {
			known["on_change"] = func(v value) { file.OnChange = d.onChange(v) }
		} else {
			entry = d.withoutStateful(entry, "on_change")
		}
		d.object(entry, `{content: "..."}`, known)
		if !written && len(d.problems) == problems {
			d.fail(entry, "the file has no content", `write {content: ""} for an empty one`)
		}
		files[name] = file
	}
	return files
}

func (d *document) probe(v value) *model.Probe {
	p := &model.Probe{}
	first := ""
	only := func(v value) value {
		if first != "" {
			d.fail(v, fmt.Sprintf("the probe already has the check %q", first), "keep one of http, tcp and command")
		}
		first = v.key
		return v
	}
	d.object(v, "{http: /healthz}", fields{
		"http":     func(v value) { p.Check = &model.Probe_Http{Http: d.text(only(v))} },
		"tcp":      func(v value) { p.Check = &model.Probe_Tcp{Tcp: d.tcp(only(v))} },
		"command":  func(v value) { p.Check = &model.Probe_Command{Command: d.command(only(v))} },
		"host":     func(v value) { p.Host = d.text(v) },
		"headers":  func(v value) { p.Headers = d.headers(v) },
		"every":    func(v value) { p.Every = d.duration(v) },
		"timeout":  func(v value) { p.Timeout = d.duration(v) },
		"failures": func(v value) { p.Failures = d.positive(v) },
	})
	return p
}

func (d *document) headers(v value) map[string]string {
	headers := map[string]string{}
	for name, entry := range d.entries(v, "{X-Token: abc}") {
		headers[name] = d.text(entry)
	}
	return headers
}

// signal leaves a wrong one as it is, for validation to refuse.
func (d *document) signal(v value) string {
	text := d.text(v)
	name, err := model.ParseSignal(text)
	if err != nil {
		return text
	}
	return name
}

func (d *document) tcp(v value) bool {
	return d.truth(v, "write true: the check connects to the instance's own port")
}

func (d *document) crashPolicy(v value) *model.CrashPolicy {
	p := &model.CrashPolicy{}
	d.object(v, "{immediate: 2, backoff: 30s, max_backoff: 16m}", fields{
		"immediate":   func(v value) { p.Immediate = new(d.integer(v)) },
		"backoff":     func(v value) { p.Backoff = d.duration(v) },
		"max_backoff": func(v value) { p.MaxBackoff = d.duration(v) },
	})
	return p
}
