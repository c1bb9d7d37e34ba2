package model

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"
)

func validStateful() *Manifest {
	m := validManifest()
	m.Spec.Stateful = &Stateful{}
	return m
}

func rolloutHook() *Hook {
	return &Hook{Command: &Command{Args: []string{"ctl"}}, After: Occasion_OCCASION_ROLLOUT}
}

func rolloutHooks(n int) map[string]*Hook {
	hooks := map[string]*Hook{}
	for i := range n {
		hooks[fmt.Sprint("h", i)] = rolloutHook()
	}
	return hooks
}

func TestValidateStatefulNamesTheField(t *testing.T) {
	type change func(*Manifest, *Stateful)
	hook := func(edit func(*Hook)) change {
		return func(_ *Manifest, s *Stateful) {
			s.Hooks = rolloutHooks(1)
			edit(s.Hooks["h0"])
		}
	}
	file := func(name string, f *File) change {
		return func(m *Manifest, _ *Stateful) { m.Spec.Files = map[string]*File{name: f} }
	}
	expose := func(domain string, routes ...*Route) change {
		return func(m *Manifest, s *Stateful) { s.ExposeMembers, m.Routes = domain, routes }
	}
	generate := func(origin string, names ...string) change {
		return func(m *Manifest, s *Stateful) { s.Origin, m.GeneratedSecrets = origin, names }
	}
	secret := &Command{Args: []string{"${secret.a}"}}
	for i, c := range []struct {
		path   FieldPath
		cause  string
		change change
	}{
		{"name", "no room", func(m *Manifest, _ *Stateful) { m.Name = strings.Repeat("a", 60) }},
		{"instances", "over the limit", func(m *Manifest, _ *Stateful) { m.Instances = new(int32(MaxMembers + 1)) }},
		{"strategy", "no handovers", func(m *Manifest, _ *Stateful) { m.Spec.Strategy = Strategy_STRATEGY_HANDOVER }},
		{"surge", "no handovers", func(m *Manifest, _ *Stateful) { m.Spec.Surge = 1 }},
		{"volume", "absolute", func(_ *Manifest, s *Stateful) { s.Volume = "data" }},
		{"volume", "shortest", func(_ *Manifest, s *Stateful) { s.Volume = "/a/.." }},
		{"volume", "root", func(_ *Manifest, s *Stateful) { s.Volume = "/" }},
		{"expose_members", "not a domain", expose("*.a.test")},
		{"expose_members", "not a domain", expose("10.0.0.1")},
		{"expose_members", "not a domain", expose("::1")},
		{"expose_members", "not a domain", expose("a.test:80")},
		{"expose_members", "not a domain", expose("a.test/b")},
		{"expose_members", "not a domain", expose("a\n127.0.0.1 b")},
		{"expose_members", "canonical", expose("A.test")},
		{"expose_members", "direct names", expose("web.internal")},
		{"expose_members", "over 253", expose(strings.Repeat("a.", 122) + "ab")},
		{"routes[1]", "to one member", expose("a.test", &Route{Host: "a.test"}, &Route{
			Host: "web-499.a.test",
			Path: "/b",
		})},
		{"routes[0]", "no host", expose("a.test", nil)},
		{"files.hosts", "belay writes", file("hosts", nil)},
		{`files["members.json/a"]`, "belay writes", file("members.json/a", &File{})},
		{"files.a.on_change", "no hook", file("a", &File{OnChange: "restart"})},
		{"files.a.on_change", "only a StatefulApp", func(m *Manifest, _ *Stateful) {
			m.Spec.Stateful, m.Spec.Files = nil, map[string]*File{"a": {OnChange: "h0"}}
		}},
		{"hooks", "too many", func(_ *Manifest, s *Stateful) { s.Hooks = rolloutHooks(MaxHooks + 1) }},
		{"hooks.restart", "no hook can be called",
			func(_ *Manifest, s *Stateful) { s.Hooks = map[string]*Hook{"restart": rolloutHook()} }},
		{`hooks[""]`, "missing", func(_ *Manifest, s *Stateful) { s.Hooks = map[string]*Hook{"": rolloutHook()} }},
		{`hooks["a\x1b"]`, "not a valid", func(_ *Manifest, s *Stateful) {
			s.Hooks = map[string]*Hook{"a\x1b": rolloutHook()}
		}},
		{"hooks.a", "nothing would run", func(_ *Manifest, s *Stateful) { s.Hooks = map[string]*Hook{"a": nil} }},
		{"hooks.h0.command", "nothing to run", hook(func(h *Hook) { h.Command = nil })},
		{"hooks.h0.command[0]", "only in the values", hook(func(h *Hook) { h.Command = secret })},
		{"hooks.h0.run_on", "number 9", hook(func(h *Hook) { h.RunOn = 9 })},
		{"hooks.h0.after", "number 9", hook(func(h *Hook) { h.After = 9 })},
		{"hooks.h0.timeout", "too short", hook(func(h *Hook) { h.Timeout = durationpb.New(0) })},
		{"stop_order", "nothing to run", func(_ *Manifest, s *Stateful) { s.StopOrder = &Command{} }},
		{"may_stop[0]", "only in the values", func(_ *Manifest, s *Stateful) { s.MayStop = secret }},
		{"before_stop[0]", "only in the values", func(_ *Manifest, s *Stateful) { s.BeforeStop = secret }},
		{"before_remove[0]", "only in the values", func(_ *Manifest, s *Stateful) { s.BeforeRemove = secret }},
		{"guard_timeout", "too short", func(_ *Manifest, s *Stateful) { s.GuardTimeout = durationpb.New(-1) }},
		{"origin", "not a compiled kind", generate("App")},
		{"origin", "not a valid", generate("A\n")},
		{"source", "NUL", func(_ *Manifest, s *Stateful) { s.Origin, s.Source = "Queue", "\x00" }},
		{"spec", "only for the kinds", func(_ *Manifest, s *Stateful) { s.Source = "a: b" }},
		{"spec", "only for the kinds", func(_ *Manifest, s *Stateful) { s.NoScaleDown = "a" }},
		{"spec", "only for the kinds", func(_ *Manifest, s *Stateful) { s.PartOf = "a" }},
		{"companion", "cannot be this app's",
			func(_ *Manifest, s *Stateful) { s.Origin, s.Companion = "Queue", "web" }},
		{"part_of", "cannot be part of", func(_ *Manifest, s *Stateful) { s.Origin, s.PartOf = "Queue", "db" }},
		{"member_prefix", "cannot begin with",
			func(_ *Manifest, s *Stateful) { s.Origin, s.MemberPrefix = "Queue", "a\n127.0.0.1 b" }},
		{"headless_domain", "not a domain", func(_ *Manifest, s *Stateful) {
			s.Origin, s.HeadlessDomain = "Queue", "a b"
		}},
		{"member_routes[1]", "not a domain",
			func(_ *Manifest, s *Stateful) { s.MemberRoutes = []string{"a.test", "*.test"} }},
		{"member_routes", "too many", func(_ *Manifest, s *Stateful) {
			s.MemberRoutes = make([]string, MaxMemberRoutes+1)
		}},
		{"generated_secrets", "only the kinds", generate("", "web-a")},
		{"generated_secrets", "too many", generate("Queue", make([]string, MaxGeneratedSecrets+1)...)},
		{"generated_secrets[0]", "not named after", generate("Queue", "db-a")},
		{"generated_secrets[0]", "not named after", generate("Queue", "web-")},
		{"generated_secrets[0]", "not a valid", generate("Queue", "web-/")},
		{"generated_secrets[1]", "twice", generate("Queue", "web-a", "web-a")},
	} {
		m := validStateful()
		c.change(m, m.Spec.Stateful)
		err := ValidateManifest(m)
		field, ok := errors.AsType[*FieldError](err)
		if !ok || field.Path != c.path || !strings.Contains(field.Cause, c.cause) || field.Fix == "" {
			t.Errorf("case %d: got %v, want %s: ...%s...", i, err, c.path, c.cause)
		}
	}
}

func TestValidateStatefulAcceptsTheEdges(t *testing.T) {
	m := validStateful()
	m.Name, m.Instances = strings.Repeat("a", 59), new(int32(MaxMembers))
	m.GeneratedSecrets = []string{m.Name + "-password"}
	domain := strings.Repeat("a.", 94) + "a"
	m.Routes = []*Route{{Host: domain}, {Host: "*." + domain}, {Host: MemberName(m.Name, MaxMembers, domain)}}
	m.Spec.Files = map[string]*File{"conf/hosts": {OnChange: "h0"}, "hosts.allow": nil}
	m.Spec.Stateful = &Stateful{
		ExposeMembers: domain,
		Hooks:         rolloutHooks(MaxHooks),
		Origin:        "Queue",
		Source:        "a: b\n",
		NoScaleDown:   "it has data",
	}
	m.Spec.Stateful.Hooks["h0"].After = Occasion_OCCASION_UNSPECIFIED
	for range 2 {
		if err := ValidateManifest(m); err != nil {
			t.Error(err)
		}
		m.Spec = WithDefaults(m.Spec)
	}
}
