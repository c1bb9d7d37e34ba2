package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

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
	if m.Spec.GetStateful() == nil {
		return format(m, model.KindApp, appFields, folder)
	}
	return "kind: StatefulApp\n" + format(m, model.KindStatefulApp, appFields, folder)
}

// format writes some of an app's fields.
func format(m *model.Manifest, kind string, fields []field, folder string) string {
	m = proto.CloneOf(m)
	s := model.WithDefaults(cmp.Or(m.Spec, new(model.Spec)))
	m.Spec = s
	slices.SortFunc(m.Routes, model.CompareRoutes)
	if s.Image != nil {
		s.Image.Name = s.Image.Pinned()
	}
	for i, name := range s.ExtraPorts {
		if number, fixed := s.Image.GetPorts()[name]; fixed {
			s.ExtraPorts[i] = fmt.Sprint(name, ":", number)
		}
	}
	overrides := map[string]*yaml.Node{}
	if folder != "" {
		overrides["source"] = toYAML(escapeText(folder))
	} else if s.Dir == "" && needsDir(s) {
		overrides["dir"] = toYAML("")
	}
	return dump(writeObject(fields, protoreflect.ValueOf(m.ProtoReflect()), defaultsOf(kind), overrides))
}

// writeObject returns nil if every field has its default. Overrides has what to write for some fields in place of
// their values.
func writeObject(fields []field, object, defaults protoreflect.Value, overrides map[string]*yaml.Node) *yaml.Node {
	var pairs []*yaml.Node
	for _, f := range fields {
		stored, set := f.get(object)
		byDefault, hasDefault := f.get(defaults)
		written := overrides[f.name]
		if written == nil && (f.required || set && (!hasDefault || !stored.Equal(byDefault))) {
			written = f.typ.writeValue(stored, byDefault)
		}
		if written != nil {
			pairs = append(pairs, toYAML(f.name), written)
		}
	}
	if pairs == nil {
		return nil
	}
	return &yaml.Node{Kind: yaml.MappingNode, Content: pairs}
}

// writeValue returns nil if there is nothing to write.
func (t valueType) writeValue(stored, defaults protoreflect.Value) *yaml.Node {
	empty := &yaml.Node{Kind: yaml.MappingNode}
	switch {
	case t.item != nil:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for i := range stored.List().Len() {
			list.Content = append(list.Content, cmp.Or(t.item.writeValue(stored.List().Get(i), noDefaults), empty))
		}
		return list
	case t.entry != nil:
		var pairs [][]*yaml.Node
		for key, entry := range stored.Map().Range {
			written := cmp.Or(t.entry.writeValue(entry, entryDefaults(defaults)), empty)
			pairs = append(pairs, []*yaml.Node{toYAML(escapeText(key.String())), written})
		}
		slices.SortFunc(pairs, func(a, b []*yaml.Node) int { return cmp.Compare(a[0].Value, b[0].Value) })
		return &yaml.Node{Kind: yaml.MappingNode, Content: slices.Concat(pairs...)}
	}
	if written := t.writeSingle(stored); written != nil {
		return toYAML(written)
	}
	return writeObject(t.fields, stored, defaults, nil)
}

var noDefaults protoreflect.Value

// writeSingle returns nil unless a value is written as a single one.
func (t valueType) writeSingle(stored protoreflect.Value) any {
	if t.write == nil {
		return nil
	}
	if message, ok := stored.Interface().(protoreflect.Message); ok {
		return t.write(message.Interface())
	}
	return t.write(stored.Interface())
}

// unquoted is a text, such as 30s, that needs no quotes although it starts with a digit.
type unquoted string

var (
	plainText = regexp.MustCompile(`^-{0,2}[A-Za-z_./$]([ -~]*[!-9;-~])?$`)
	// Some YAML reader or other takes each of these for more than text.
	specialText = regexp.MustCompile(`(?i)^(null|true|false|yes|no|on|off|y|n|-?\.(inf|nan|[0-9].*))$|: | #`)
)

// toYAML takes a text, a list of texts, or anything that fmt prints as a plain scalar.
func toYAML(written any) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(written)}
	switch written := written.(type) {
	case []string:
		n = &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range written {
			n.Content = append(n.Content, toYAML(item))
		}
	case string:
		isBlock := strings.Contains(written, "\n") && strings.TrimSpace(written) != ""
		if isBlock && !strings.ContainsFunc(written, isHidden) {
			n.Style = yaml.LiteralStyle
		} else if !plainText.MatchString(written) || specialText.MatchString(written) {
			n.Style = yaml.DoubleQuotedStyle
		}
	}
	return n
}

// isHidden reports whether a terminal would act on a character, or not show it.
func isHidden(r rune) bool { return r != '\n' && r != '\t' && !strconv.IsPrint(r) }

// placeholder is a private-use character, which the library writes as it is.
const placeholder = '\uE000'

// dump returns text that is safe to print. It changes the node.
//
// The library misjudges two kinds of character, so it is given a placeholder for each. It leaves some hidden ones
// unescaped, such as those that turn the direction of text. And for an emoji it would put a whole file on one line.
func dump(n *yaml.Node) string {
	spellings := maskRunes(n, nil)
	out, err := yaml.Dump(n, yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1), yaml.WithUnicode(true))
	if err != nil {
		panic(err) // It has only mappings, lists and scalars without tags.
	}
	parts := strings.Split(string(out), string(placeholder))
	for i, spelling := range spellings {
		parts[i] += spelling
	}
	return strings.Join(parts, "")
}

// maskRunes puts placeholders in a node, and appends what to write for each, in the document's order.
func maskRunes(n *yaml.Node, spellings []string) []string {
	n.Value = strings.Map(func(r rune) rune {
		if !isHidden(r) && r <= 0xFFFF {
			return r
		}
		// A hidden character is always in double quotes, where Go's escapes are YAML's too.
		spellings = append(spellings, strings.Trim(strconv.QuoteRune(r), "'"))
		return placeholder
	}, n.Value)
	for _, child := range n.Content {
		spellings = maskRunes(child, spellings)
	}
	return spellings
}

// escapeText escapes a field that the cell does not expand, if Load would not read it back as it is.
func escapeText(text string) string {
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
