package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// Describe writes m for people to compare. That is what Format writes, but an app that was compiled from
// another kind has the settings that its user wrote in place of its spec. Unlike Format's, the result may
// hold what a terminal would act on.
func Describe(m *model.Manifest) string {
	source := m.GetSpec().GetStateful().GetSource()
	if source == "" {
		return Format(m)
	}
	var shown []field
	for _, name := range []string{"name", "instances", "routes", "tls", "image"} {
		shown = append(shown, findField(appFields, name))
	}
	return "kind: " + m.Spec.Kind() + "\n" + format(m, model.KindStatefulApp, shown, "") +
		strings.TrimSuffix(source, "\n") + "\n"
}

// ChangedSettings names the settings in which two compiled apps' sources differ, as in tls.secretName.
func ChangedSettings(before, after string) []string {
	a, b := settings(before), settings(after)
	changed := maps.Clone(a)
	maps.Copy(changed, b)
	maps.DeleteFunc(changed, func(path, _ string) bool { return a[path] == b[path] })
	return slices.Sorted(maps.Keys(changed))
}

// settings flattens a source's mappings. A list counts as one setting.
func settings(source string) map[string]string {
	found := map[string]string{}
	var walk func(path model.FieldPath, n *yamldoc.Node)
	walk = func(path model.FieldPath, n *yamldoc.Node) {
		if n.Shape != yamldoc.Mapping {
			found[string(path)] = fingerprint(n)
			return
		}
		for _, child := range n.Children {
			walk(path.Key(child.Key), child)
		}
	}
	for root := range new(yamldoc.Reader).Parse("source", source) {
		walk("", root)
	}
	return found
}

// fingerprint differs between any two nodes that differ, and is never empty.
func fingerprint(n *yamldoc.Node) string {
	var out strings.Builder
	fmt.Fprintf(&out, "(%q %q", n.Key, n.Raw)
	for _, child := range n.Children {
		out.WriteString(fingerprint(child))
	}
	return out.String() + ")"
}
