package manifest

import (
	"maps"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

// Describe writes m for people to compare. That is what Format writes, but an app that was compiled from
// another kind has the settings that its user wrote in place of its spec. Unlike Format's, the result may
// hold what a terminal would act on.
func Describe(m *model.Manifest) string {
	source := m.GetSpec().GetStateful().GetSource()
	if source == "" {
		return Format(m)
	}
	var w writer
	w.text("kind", m.Spec.Kind())
	w.identity(m)
	w.routes(m.Routes)
	w.tls(m.Tls)
	w.text("image", m.Spec.Image.Pinned())
	return w.out.String() + strings.TrimSuffix(source, "\n") + "\n"
}

// ChangedSettings names the settings in which two compiled apps' sources differ, as in spec.rabbitmq.envConfig.
func ChangedSettings(before, after string) []string {
	a, b := settings(before), settings(after)
	changed := map[string]bool{}
	for _, side := range []map[string]string{a, b} {
		for path := range side {
			if a[path] != b[path] {
				changed[path] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(changed))
}

// settings flattens a source's mappings. A list counts as one setting.
func settings(source string) map[string]string {
	found := map[string]string{}
	var walk func(path model.FieldPath, n *node)
	walk = func(path model.FieldPath, n *node) {
		if n.shape != mapping {
			found[string(path)] = fingerprint(n)
			return
		}
		for _, child := range n.children {
			walk(path.Key(child.key), child)
		}
	}
	for root := range new(loader).parse("source", source) {
		walk("", root)
	}
	return found
}

// fingerprint differs between any two nodes that differ, and is never empty.
func fingerprint(n *node) string {
	var out strings.Builder
	out.WriteString("(" + inline(n.key) + " " + inline(n.text))
	for _, child := range n.children {
		out.WriteString(fingerprint(child))
	}
	return out.String() + ")"
}
