package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds"
	"github.com/belay-run/belay/internal/manifest/schema"
)

// Schema returns the JSON Schema of one document, for editors. It takes all that Load takes. What it refuses is
// less: it knows nothing of other documents, and little of how fields bear on each other.
func Schema() []byte {
	text, err := json.MarshalIndent(documentSchema(), "", "  ")
	if err != nil {
		panic(err) // It has only maps, lists and plain values.
	}
	return append(text, '\n')
}

func documentSchema() *schema.Schema {
	definitions := kinds.All.Schemas()
	definitions[model.KindApp] = appSchema(model.KindApp).
		About("An app whose instances are all alike, and keep no data.")
	definitions[model.KindStatefulApp] = appSchema(model.KindStatefulApp).
		About("An app whose members have lasting names and volumes, and restart in turn.")
	definitions[model.KindStatefulApp].Properties["instances"].Maximum = new(model.MaxMembers)
	names := slices.Sorted(maps.Keys(definitions))

	ref := func(kind string) *schema.Schema { return &schema.Schema{Ref: "#/definitions/" + kind} }
	hasKind := func(kind *schema.Schema) *schema.Schema {
		return schema.Schema{Properties: schema.Properties{"kind": kind}}.Requiring("kind")
	}
	// With a chain of conditions, unlike a choice among all, an editor reports only what is wrong for one kind.
	byKind := &schema.Schema{
		If:   hasKind(schema.Variable),
		Then: schema.AnyOf(ref(model.KindApp), ref(model.KindStatefulApp)),
		Else: ref(model.KindApp),
	}
	for _, name := range slices.Backward(names) {
		if name != model.KindApp {
			byKind = &schema.Schema{If: hasKind(schema.Enum(name)), Then: ref(name), Else: byKind}
		}
	}
	kind := schema.AnyOf(schema.Enum(names...), schema.Variable, schema.Typed("null")).
		About("What the document describes. The default is App.")
	kind.Default = model.KindApp
	return &schema.Schema{
		Draft:       "http://json-schema.org/draft-07/schema#",
		Title:       "belay manifest",
		Type:        []string{"object", "null"},
		Properties:  schema.Properties{"kind": kind},
		If:          schema.Typed("object"),
		Then:        byKind,
		Definitions: definitions,
	}
}

func appSchema(kind string) *schema.Schema {
	version := schema.Number.Between(1, 1).Matching(`1|1\.0`,
		"Write 1, which is the format's version and not the app's.").
		About("The version of this format. The default is 1.")
	version.Default = 1
	s := objectSchema(appFields, kind, defaultsOf(kind), schema.Properties{"kind": {}, "version": version})
	s.AnyOf = []*schema.Schema{{Required: []string{"command"}}, {Required: []string{"image"}}}
	return s
}

func (t valueType) valueSchema(kind string, defaults protoreflect.Value) *schema.Schema {
	switch {
	case t.item != nil:
		return schema.List(t.item.valueSchema(kind, noDefaults))
	case t.entry != nil:
		s := schema.Map(t.entry.valueSchema(kind, entryDefaults(defaults)))
		s.Names = t.keys
		return s
	case t.fields == nil:
		return t.schema
	}
	s := objectSchema(t.fields, kind, defaults, schema.Properties{})
	if t.schema != nil {
		return schema.AnyOf(append(slices.Clone(t.schema.AnyOf), s)...)
	}
	return s
}

// objectSchema describes some fields, beside those that are known already.
func objectSchema(fields []field, kind string, defaults protoreflect.Value, known schema.Properties) *schema.Schema {
	var required []string
	for _, f := range fields {
		if !f.belongsTo(kind) {
			continue
		}
		if f.required {
			required = append(required, f.name)
		}
		about := f.about
		if f.typ.name == command.name {
			about += " A list is run as it is, and a string by sh."
		}
		// Not every editor shows a default that is not in the description.
		literal, markdown := f.defaultIn(defaults)
		if markdown != "" {
			about += " The default is " + markdown + "."
		}
		byDefault, _ := f.get(defaults)
		known[f.name] = f.typ.valueSchema(kind, byDefault).About(strings.ReplaceAll(about, "`", ""))
		known[f.name].Default = literal
	}
	return schema.Object(known).Requiring(required...)
}

var oneCodeSpan = regexp.MustCompile("^`([^`]*)`$")

// defaultIn returns a field's default as a manifest has it, if it is a single value, and in Markdown.
func (f field) defaultIn(defaults protoreflect.Value) (literal any, markdown string) {
	if byDefault, set := f.get(defaults); set && f.typ.name != command.name {
		literal = f.typ.writeSingle(byDefault)
	}
	if literal != nil {
		return literal, fmt.Sprintf("`%v`", literal)
	}
	if match := oneCodeSpan.FindStringSubmatch(f.defaultText); match != nil {
		literal = match[1]
	}
	return literal, f.defaultText
}
