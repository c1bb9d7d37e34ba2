package manifest

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
)

// Format writes m as canonical YAML, a setting to a line and without those that equal their defaults. Load
// reads it back to a manifest that equals m once both have their defaults filled in. The result is safe
// to print, and empty for nil.
func Format(m *model.Manifest) string { return FormatWithSource(m, "") }

// FormatWithSource is Format for an app whose source is a folder that has yet to be uploaded.
func FormatWithSource(m *model.Manifest, folder string) string {
	if m == nil {
		return ""
	}
	s := model.WithDefaults(cmp.Or(m.Spec, &model.Spec{}))
	usual := model.WithDefaults(&model.Spec{Live: &model.Probe{}})
	var w writer
	if s.Stateful != nil {
		w.line("kind: StatefulApp")
		usual.Strategy = s.Strategy
	}
	w.identity(m)
	w.image(s.Image)
	w.source(s.Source)
	w.text("source", folder)
	w.command("command", s.Command)
	if s.Dir == "" && folder == "" && needsDir(s) {
		w.line(`dir: ""`)
	}
	w.text("dir", s.Dir)
	w.text("user", s.User)
	w.section("env", func(w *writer) {
		for _, name := range slices.Sorted(maps.Keys(s.Env)) {
			w.scalar(inline(name)+":", s.Env[name])
		}
	})
	w.extraPorts(s)
	w.routes(m.Routes)
	w.tls(m.Tls)
	w.text("protocol", word(protocols, s.Protocol, usual.Protocol))
	w.probe("ready", s.Ready, usual.Ready)
	w.probe("live", s.Live, usual.Live)
	if s.Memory != 0 {
		w.line("memory: " + model.FormatSize(s.Memory))
	}
	if s.MemoryLimit != 0 {
		w.line("memory_limit: " + model.FormatSize(s.MemoryLimit))
	}
	w.list("tags", s.Tags)
	w.text("strategy", word(strategies, s.Strategy, usual.Strategy))
	w.number("surge", s.Surge, usual.Surge)
	w.duration("start_timeout", s.StartTimeout, usual.StartTimeout)
	w.duration("drain_timeout", s.DrainTimeout, usual.DrainTimeout)
	w.duration("stop_timeout", s.StopTimeout, usual.StopTimeout)
	w.text("stop_signal", s.StopSignal)
	w.section("on_crash", func(w *writer) {
		w.number("immediate", s.OnCrash.GetImmediate(), usual.OnCrash.GetImmediate())
		w.duration("backoff", s.OnCrash.Backoff, usual.OnCrash.Backoff)
		w.duration("max_backoff", s.OnCrash.MaxBackoff, usual.OnCrash.MaxBackoff)
	})
	w.section("files", func(w *writer) {
		for _, name := range slices.Sorted(maps.Keys(s.Files)) {
			w.section(inline(protect(name)), func(w *writer) {
				w.scalar("content:", s.Files[name].GetContent())
				w.text("on_change", s.Files[name].GetOnChange())
			})
		}
	})
	w.tasks(s)
	if s.Stateful != nil {
		w.stateful(s.Stateful)
	}
	return w.out.String()
}

// word returns what a manifest calls chosen, or "" if that is the usual choice.
func word[T comparable](words map[string]T, chosen, usual T) string {
	for word, meaning := range words {
		if meaning == chosen && chosen != usual {
			return word
		}
	}
	return ""
}

// writer writes the lines of one mapping or list.
type writer struct {
	out    strings.Builder
	indent string
}

func (w *writer) line(text string) {
	w.out.WriteString(w.indent + text + "\n")
}

// section writes key and what body puts under it, unless that is nothing.
func (w *writer) section(key string, body func(*writer)) {
	inner := &writer{indent: w.indent + "  "}
	body(inner)
	if inner.out.Len() > 0 {
		w.line(key + ":")
		w.out.WriteString(inner.out.String())
	}
}

func (w *writer) list(key string, items []string) {
	w.section(key, func(w *writer) {
		for _, item := range items {
			w.scalar("-", item)
		}
	})
}

// text writes a field that the cell does not expand, unless it is empty.
func (w *writer) text(key, text string) {
	if text != "" {
		w.scalar(key+":", protect(text))
	}
}

func (w *writer) number(key string, n, usual int32) {
	if n != usual {
		w.line(key + ": " + strconv.Itoa(int(n)))
	}
}

func (w *writer) duration(key string, d, usual *durationpb.Duration) {
	if !proto.Equal(d, usual) {
		w.line(key + ": " + formatDuration(d))
	}
}

func formatDuration(d *durationpb.Duration) string {
	text := d.AsDuration().String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.Replace(strings.TrimSuffix(text, "0s"), "h0m", "h", 1)
	}
	return text
}

func (w *writer) identity(m *model.Manifest) {
	w.text("name", m.Name)
	if m.Instances != nil {
		w.line("instances: " + strconv.Itoa(int(*m.Instances)))
	}
}

func (w *writer) routes(routes []*model.Route) {
	w.section("routes", func(w *writer) {
		for _, route := range slices.SortedFunc(slices.Values(routes), model.CompareRoutes) {
			w.scalar("-", protect(route.Text()))
		}
	})
}

func (w *writer) command(key string, c *model.Command) {
	w.list(key, c.GetArgs())
	w.text(key, c.GetShell())
}

func (w *writer) probe(key string, p, usual *model.Probe) {
	if p == nil {
		return
	}
	w.section(key, func(w *writer) {
		w.text("http", p.GetHttp())
		w.text("host", p.Host)
		w.section("headers", func(w *writer) {
			for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
				w.scalar(inline(protect(name))+":", protect(p.Headers[name]))
			}
		})
		if p.GetTcp() {
			w.line("tcp: true")
		}
		w.command("command", p.GetCommand())
		w.duration("every", p.Every, usual.Every)
		w.duration("timeout", p.Timeout, usual.Timeout)
		w.number("failures", p.Failures, usual.Failures)
	})
}

// scalar writes text after lead, which is a key and its colon or a list's dash.
func (w *writer) scalar(lead, text string) {
	hidden := strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && !strconv.IsPrint(r) })
	if hidden || !strings.Contains(text, "\n") || strings.TrimSpace(text) == "" {
		w.line(lead + " " + inline(text))
		return
	}
	header := " |"
	if strings.ContainsAny(text[:1], " \t\n") {
		header += "2"
	}
	if strings.HasSuffix(text, "\n\n") {
		header += "+"
	} else if !strings.HasSuffix(text, "\n") {
		header += "-"
	}
	w.line(lead + header)
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		if line == "" {
			w.out.WriteString("\n")
		} else {
			w.line("  " + line)
		}
	}
}

var (
	plainText = regexp.MustCompile(`^-{0,2}[A-Za-z_./$]([ -~]*[!-9;-~])?$`)
	// Some YAML reader or other takes each of these for more than text.
	specialText = regexp.MustCompile(`(?i)^(null|true|false|yes|no|on|off|y|n|-?\.(inf|nan|[0-9].*))$|: | #`)
)

// inline writes text on one line. Go's escapes are all YAML's too.
func inline(text string) string {
	if plainText.MatchString(text) && !specialText.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

// protect escapes a field that the cell does not expand, if Load would not read it back as it is.
func protect(text string) string {
	for piece := range model.Pieces(text) {
		if model.ValidateReference(piece.Name) != nil {
			return model.Escape(text)
		}
	}
	if model.Expand(text, nil) != text {
		return model.Escape(text)
	}
	return text
}
