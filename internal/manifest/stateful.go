package manifest

import (
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

var (
	volumePolicies = map[string]bool{"keep": false, "remove": true}

	runOns = map[string]model.RunOn{
		"each": model.RunOn_RUN_ON_EACH,
		"one":  model.RunOn_RUN_ON_ONE,
	}
	occasions = map[string]model.Occasion{
		"create":   model.Occasion_OCCASION_CREATE,
		"scale_up": model.Occasion_OCCASION_SCALE_UP,
		"rollout":  model.Occasion_OCCASION_ROLLOUT,
	}
)

// statefulApp reads a document of kind StatefulApp.
func (d *document) statefulApp(root value) *model.Manifest {
	s := &model.Stateful{}
	m := &model.Manifest{Spec: &model.Spec{Stateful: s}}
	known := d.appFields(m)
	maps.Copy(known, d.statefulFields(s))
	delete(known, "strategy")
	delete(known, "surge")
	root = d.without(root, []string{"strategy", "surge"}, "a StatefulApp does not have this field",
		"remove it: members restart one at a time, and each exits before its replacement starts")
	d.object(root, "name: db", known)
	d.defaultDir(m.Spec)
	d.checkOnChange(m.Spec)
	return m
}

// statefulFields reads what a StatefulApp has beyond an App.
func (d *document) statefulFields(s *model.Stateful) fields {
	return fields{
		"volume":         func(v value) { s.Volume = d.volume(v) },
		"expose_members": func(v value) { s.ExposeMembers = d.domain(v) },
		"member_routes":  func(v value) { s.MemberRoutes = items(d, v, d.domain) },
		"volume_policy":  func(v value) { s.RemoveVolumes = choice(d, v, volumePolicies) },
		"hooks":          func(v value) { s.Hooks = d.hooks(v) },
		"stop_order":     func(v value) { s.StopOrder = d.command(v) },
		"may_stop":       func(v value) { s.MayStop = d.command(v) },
		"before_remove":  func(v value) { s.BeforeRemove = d.command(v) },
		"before_stop":    func(v value) { s.BeforeStop = d.command(v) },
		"guard_timeout":  func(v value) { s.GuardTimeout = d.duration(v) },
	}
}

// withoutStateful refuses, in an App, the fields that only a StatefulApp has.
func (d *document) withoutStateful(v value, keys ...string) value {
	return d.without(v, keys, "only a StatefulApp has this field", "write kind: StatefulApp, or remove it")
}

// without refuses the fields of v that belong to another kind, and returns the rest.
func (d *document) without(v value, keys []string, cause, fix string) value {
	if v.shape != mapping {
		return v
	}
	rest := *v.node
	rest.children = slices.DeleteFunc(slices.Clone(v.children), func(n *node) bool {
		refused := slices.Contains(keys, n.key)
		if refused {
			d.fail(value{n, v.path.Key(n.key)}, cause, fix)
		}
		return refused
	})
	return value{&rest, v.path}
}

func (d *document) volume(v value) string {
	path := d.text(v)
	if len(path) > 1 && path[len(path)-1] == '/' {
		return path[:len(path)-1]
	}
	return path
}

func (d *document) domain(v value) string {
	text := d.text(v)
	if text == "" {
		return ""
	}
	domain, err := model.ParseDomain(text)
	d.check(v, err)
	if slices.Contains([]string{"true", "false", "yes", "no", "on", "off"}, domain) {
		d.fail(v, "expected a domain but found "+domain, "write one such as db.localhost, or leave the field out")
	}
	return domain
}

func (d *document) hooks(v value) map[string]*model.Hook {
	hooks := map[string]*model.Hook{}
	for name, entry := range d.entries(v, "{reload: {command: [./ctl, reload]}}") {
		hook, problems := &model.Hook{}, len(d.problems)
		d.object(entry, "{command: [./ctl, reload]}", fields{
			"command": func(v value) { hook.Command = d.command(v) },
			"run_on":  func(v value) { hook.RunOn = choice(d, v, runOns) },
			"after":   func(v value) { hook.After = choice(d, v, occasions) },
			"timeout": func(v value) { hook.Timeout = d.duration(v) },
		})
		if hook.Command == nil && len(d.problems) == problems {
			d.fail(entry, "the hook has no command", "add one, as in {command: [./ctl, reload]}")
		}
		hooks[name] = hook
	}
	return hooks
}

func (d *document) onChange(v value) string {
	if hook := d.text(v); hook != model.OnChangeRestart {
		return hook
	}
	return ""
}

// checkOnChange finds what model would, but knows the hook that was likely meant.
func (d *document) checkOnChange(s *model.Spec) {
	known := append(slices.Sorted(maps.Keys(s.Stateful.Hooks)), model.OnChangeRestart)
	if len(s.Files) > model.MaxFiles || len(s.Stateful.Hooks) > model.MaxHooks {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		hook, path := s.Files[name].OnChange, model.FieldPath("files").Key(name).Key("on_change")
		if best := nearest(hook, known); best != "" && !slices.Contains(known, hook) {
			d.fail(value{&node{line: d.lines[path]}, path}, "there is no hook "+model.Quote(hook),
				"did you mean "+model.Quote(best)+"?")
		}
	}
}

// stateful writes what a StatefulApp has beyond an App.
func (w *writer) stateful(s *model.Stateful) {
	usual := model.WithDefaults(&model.Spec{Stateful: &model.Stateful{Hooks: map[string]*model.Hook{"": {}}}}).Stateful
	w.text("volume", s.Volume)
	w.text("volume_policy", word(volumePolicies, s.RemoveVolumes, false))
	w.text("expose_members", s.ExposeMembers)
	w.list("member_routes", s.MemberRoutes)
	w.section("hooks", func(w *writer) {
		for _, name := range slices.Sorted(maps.Keys(s.Hooks)) {
			w.section(inline(name), func(w *writer) {
				hook := s.Hooks[name]
				w.command("command", hook.Command)
				w.text("run_on", word(runOns, hook.RunOn, usual.Hooks[""].RunOn))
				w.text("after", word(occasions, hook.After, usual.Hooks[""].After))
				w.duration("timeout", hook.Timeout, usual.Hooks[""].Timeout)
			})
		}
	})
	for _, guard := range s.Guards() {
		w.command(guard.Name, guard.Command)
	}
	w.duration("guard_timeout", s.GuardTimeout, usual.GuardTimeout)
}
