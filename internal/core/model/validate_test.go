package model

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/durationpb"
)

func validManifest() *Manifest {
	return &Manifest{Name: "web", Spec: &Spec{Command: &Command{Args: []string{"server"}}}}
}

func numbered(n int, value string) map[string]string {
	entries := map[string]string{}
	for i := range n {
		entries[fmt.Sprint("A", i)] = value
	}
	return entries
}

func TestValidateManifestNamesTheField(t *testing.T) {
	file := func(names ...string) map[string]*File {
		files := map[string]*File{}
		for _, name := range names {
			files[name] = &File{}
		}
		return files
	}
	large := &File{Content: strings.Repeat("x", MaxManifestBytes/2)}
	for i, c := range []struct {
		path   FieldPath
		cause  string
		change func(*Manifest, *Spec)
	}{
		{"name", "not a valid", func(m *Manifest, _ *Spec) { m.Name = "../a" }},
		{"instances", "negative", func(m *Manifest, _ *Spec) { m.Instances = new(int32(-1)) }},
		{"instances", "over the limit", func(m *Manifest, _ *Spec) { m.Instances = new(int32(MaxInstances + 1)) }},
		{"routes[0]", "no host", func(m *Manifest, _ *Spec) { m.Routes = []*Route{nil} }},
		{"routes[0]", "canonical", func(m *Manifest, _ *Spec) { m.Routes = []*Route{{Host: "A.test"}} }},
		{"routes[0]", "canonical", func(m *Manifest, _ *Spec) { m.Routes = []*Route{{Host: "a.test", Path: "/"}} }},
		{"routes[0]", "canonical", func(m *Manifest, _ *Spec) { m.Routes = []*Route{{Host: "a.test/b"}} }},
		{"routes[0]", "canonical", func(m *Manifest, _ *Spec) { m.Routes = []*Route{{Host: "a.test", Path: "b"}} }},
		{"routes[1]", "twice", func(m *Manifest, _ *Spec) { m.Routes = []*Route{{Host: "a"}, {Host: "a"}} }},
		{"command", "nothing to run", func(m *Manifest, _ *Spec) { m.Spec = nil }},
		{"command", "both", func(_ *Manifest, s *Spec) { s.Command.Shell = "a" }},
		{"command", "NUL", func(_ *Manifest, s *Spec) { s.Command = &Command{Shell: "a\x00"} }},
		{"command", "with env", func(_ *Manifest, s *Spec) { s.Env = numbered(5, strings.Repeat("x", MaxArgBytes)) }},
		{"command[0]", "empty", func(_ *Manifest, s *Spec) { s.Command.Args[0] = "" }},
		{"command[0]", "UTF-8", func(_ *Manifest, s *Spec) { s.Command.Args[0] = "\xff" }},
		{"command[0]", "--var", func(_ *Manifest, s *Spec) { s.Command.Args[0] = "${var.a}" }},
		{"dir", "absolute", func(_ *Manifest, s *Spec) { s.Dir = "a" }},
		{"dir", "shortest", func(_ *Manifest, s *Spec) { s.Dir = "/a/../b" }},
		{"dir", "control", func(_ *Manifest, s *Spec) { s.Dir = "/a\n" }},
		{"user", "not a valid", func(_ *Manifest, s *Spec) { s.User = "-a" }},
		{"env", "too many", func(_ *Manifest, s *Spec) { s.Env = numbered(MaxEnv+1, "") }},
		{"env.A0", "over the limit", func(_ *Manifest, s *Spec) {
			s.Env = numbered(1, strings.Repeat("x", MaxArgBytes+1))
		}},
		{"env.A0", "not a valid secret name", func(_ *Manifest, s *Spec) { s.Env = numbered(1, "${secret.a b}") }},
		{"command[0]", "only in the values of env and files",
			func(_ *Manifest, s *Spec) { s.Command.Args[0] = "${secret.a}" }},
		{"env.A0", "not a reference to an app", func(_ *Manifest, s *Spec) { s.Env = numbered(1, "${app.a.b}") }},
		{`env["A=\x1b"]`, "not a valid", func(_ *Manifest, s *Spec) { s.Env = map[string]string{"A=\x1b": ""} }},
		{"env.PORT_A_B", "ports", func(_ *Manifest, s *Spec) {
			s.ExtraPorts, s.Env = []string{"a-b"}, map[string]string{"PORT_A_B": ""}
		}},
		{"extra_ports[1]", "twice", func(_ *Manifest, s *Spec) { s.ExtraPorts = []string{"a", "a"} }},
		{"ready.http", "cannot be sent", func(_ *Manifest, s *Spec) {
			s.Ready = &Probe{
				Check: &Probe_Http{Http: "/%zz"},
			}
		}},
		{"ready.tcp", "false", func(_ *Manifest, s *Spec) { s.Ready = &Probe{Check: &Probe_Tcp{}} }},
		{"ready.command", "nothing to run", func(_ *Manifest, s *Spec) { s.Ready = &Probe{Check: &Probe_Command{}} }},
		{"ready.every", "too short", func(_ *Manifest, s *Spec) { s.Ready = &Probe{Every: durationpb.New(0)} }},
		{"live", "no check", func(_ *Manifest, s *Spec) { s.Live = &Probe{} }},
		{"memory", "range", func(_ *Manifest, s *Spec) { s.Memory = math.MinInt64 }},
		{"tags[0]", "not a valid", func(_ *Manifest, s *Spec) { s.Tags = []string{"a,b"} }},
		{"strategy", "number 9", func(_ *Manifest, s *Spec) { s.Strategy = 9 }},
		{"protocol", "number -1", func(_ *Manifest, s *Spec) { s.Protocol = -1 }},
		{"start_timeout", "not valid", func(_ *Manifest, s *Spec) {
			s.StartTimeout = &durationpb.Duration{Seconds: 1, Nanos: -1}
		}},
		{"stop_timeout", "too long", func(_ *Manifest, s *Spec) {
			s.StopTimeout = &durationpb.Duration{Seconds: 1e11}
		}},
		{"on_crash.max_backoff", "shorter", func(_ *Manifest, s *Spec) {
			s.OnCrash = &CrashPolicy{Backoff: durationpb.New(time.Hour), MaxBackoff: durationpb.New(time.Minute)}
		}},
		{`files["/a"]`, "outside", func(_ *Manifest, s *Spec) { s.Files = file("/a") }},
		{`files["a/../.."]`, "outside", func(_ *Manifest, s *Spec) { s.Files = file("a/../..") }},
		{`files[""]`, "no name", func(_ *Manifest, s *Spec) { s.Files = file("") }},
		{`files["a/b/c"]`, "also a file", func(_ *Manifest, s *Spec) { s.Files = file("a", "a.b", "a/b/c") }},
		{"", "over the limit of 1M", func(_ *Manifest, s *Spec) { s.Files = map[string]*File{"a": large, "b": large} }},
		{"", "does not have", func(_ *Manifest, s *Spec) {
			s.Command.ProtoReflect().
				SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
		}},
	} {
		m := validManifest()
		c.change(m, m.Spec)
		for _, form := range []string{"as given", "with defaults"} {
			err := ValidateManifest(m)
			field, ok := errors.AsType[*FieldError](err)
			if !ok || field.Path != c.path || !strings.Contains(field.Cause, c.cause) || field.Fix == "" {
				t.Errorf("case %d, %s: got %v, want %s: ...%s...", i, form, err, c.path, c.cause)
			}
			if m.Spec != nil {
				m.Spec = WithDefaults(m.Spec)
			}
		}
	}
	if ValidateManifest(nil) == nil {
		t.Error("nil is valid")
	}
}

func TestValidateManifestAcceptsTheEdges(t *testing.T) {
	m := validManifest()
	m.Instances = new(int32(MaxInstances))
	m.Spec.Env = map[string]string{"PORT_OTHER": "$${secret.a}", "discovery.type": strings.Repeat("x", MaxArgBytes)}
	m.Spec.Ready = &Probe{Every: durationpb.New(MinDuration)}
	m.Spec.DrainTimeout = durationpb.New(0)
	m.Spec.OnCrash = &CrashPolicy{Backoff: durationpb.New(MaxDuration)}
	m.Spec.Files = map[string]*File{"..a": {}, "a/b": nil, "a/c": {}}
	for range 2 {
		if err := ValidateManifest(m); err != nil {
			t.Error(err)
		}
		m.Spec = WithDefaults(m.Spec)
	}
}

func TestValidateNames(t *testing.T) {
	never := []string{"", ".", "..", "../a", "-a", "a b", "a\n", "a\x00", "\x1b[2J", "é", strings.Repeat("a", 10_000)}
	for kind, c := range map[string]struct {
		validate  func(string) error
		good, bad []string
	}{
		"app": {ValidateAppName, []string{"a", "0", "a-1", strings.Repeat("a", 63)},
			[]string{"A", "a-", "a.b", "a_b", "a/b", strings.Repeat("a", 64)}},
		"machine": {ValidateMachineName, []string{"A", "1.b_c-d", strings.Repeat("a", 253)},
			[]string{"a/b", "_a", strings.Repeat("a", 254)}},
		"label": {func(s string) error { return ValidateLabel("zone", s) },
			[]string{"eu-west-1a", "k=v", "a.io/b:c"}, []string{"a,b", "=a"}},
	} {
		for _, name := range c.good {
			if err := c.validate(name); err != nil {
				t.Errorf("%s: %v", kind, err)
			}
		}
		for _, name := range append(c.bad, never...) {
			err := c.validate(name)
			if err == nil || len(err.Error()) > 250 || strings.ContainsAny(err.Error(), "\n\x00\x1b") {
				t.Errorf("%s %s: got the error %q", kind, Quote(name), err)
			}
		}
	}
}
