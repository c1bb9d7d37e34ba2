package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// This file reads a document into protos, by the table of fields.

// locate follows a field's path, and returns the message that has the field. With create, it makes the messages on the
// way. Without, one that is absent is empty.
func (f field) locate(m protoreflect.Message, create bool) (protoreflect.Message, protoreflect.FieldDescriptor) {
	var last protoreflect.FieldDescriptor
	for name := range strings.SplitSeq(cmp.Or(f.proto, f.name), ".") {
		if last != nil && create {
			m = m.Mutable(last).Message()
		} else if last != nil {
			m = m.Get(last).Message()
		}
		last = m.Descriptor().Fields().ByName(protoreflect.Name(name))
	}
	return m, last
}

func (f field) belongsTo(kind string) bool { return f.only == "" || f.only == kind }

// readValue returns the value of a proto field. Empty is a new one, which a list, a map or an object fills in, and
// which stands in for a single value that could not be read.
func (t valueType) readValue(v value, kind string, empty protoreflect.Value) protoreflect.Value {
	switch {
	case t.item != nil:
		list := empty.List()
		for _, item := range yamldoc.Items(v, unchanged) {
			list.Append(t.item.readValue(item, kind, list.NewElement()))
		}
	case t.entry != nil:
		entries := empty.Map()
		for name, entry := range v.Entries(t.example) {
			entries.Set(protoreflect.ValueOf(name).MapKey(), t.entry.readValue(entry, kind, entries.NewValue()))
		}
	case t.fields != nil && (t.read == nil || v.Shape != yamldoc.Scalar):
		t.readObject(v, kind, empty.Message())
	default:
		switch read := t.read(v).(type) {
		case nil:
		case proto.Message:
			if message := read.ProtoReflect(); message.IsValid() {
				return protoreflect.ValueOf(message)
			}
		default:
			return protoreflect.ValueOf(read)
		}
	}
	return empty
}

func (t valueType) readObject(v value, kind string, into protoreflect.Message) {
	problems := len(v.Doc.Problems)
	known := yamldoc.Fields{}
	for _, f := range t.fields {
		if f.belongsTo(kind) {
			known[f.name] = func(v value) { t.readField(v, f, kind, into) }
		}
	}
	t.withoutMisplaced(v, known).Object(t.example, known)
	// Validation says more about what an app or its tls lacks.
	if len(v.Doc.Problems) > problems || v.Path == "" || t.read != nil {
		return
	}
	for _, f := range t.fields {
		if f.required && v.Field(f.name).Shape == yamldoc.Nothing {
			v.Fail("the "+t.name+" has no "+f.name, cmp.Or(t.ifMissing, "add one, as in "+t.example))
		}
	}
}

func (t valueType) readField(v value, f field, kind string, into protoreflect.Message) {
	message, target := f.locate(into, true)
	if oneof := target.ContainingOneof(); oneof != nil && message.WhichOneof(oneof) != nil {
		var names []string
		for i := range oneof.Fields().Len() {
			names = append(names, string(oneof.Fields().Get(i).Name()))
		}
		v.Fail(fmt.Sprintf("the %s already has the %s %q", t.name, oneof.Name(), message.WhichOneof(oneof).Name()),
			"keep one of "+english.WordSeries(names, "and"))
	}
	message.Set(target, f.typ.readValue(v, kind, message.NewField(target)))
}

// withoutMisplaced refuses the keys that belong to the other kind or to other tools, and returns the rest of v.
func (t valueType) withoutMisplaced(v value, known yamldoc.Fields) value {
	if v.Shape != yamldoc.Mapping {
		return v
	}
	rest := *v.Node
	rest.Children = slices.DeleteFunc(slices.Clone(v.Children), func(n *yamldoc.Node) bool {
		switch f := findField(t.fields, n.Key); {
		case known[n.Key] != nil:
			return false
		case f.only == model.KindStatefulApp:
			v.Field(n.Key).Fail("only a StatefulApp has this field", "write kind: StatefulApp, or remove it")
		case f.only == model.KindApp:
			v.Field(n.Key).Fail("a StatefulApp does not have this field", model.FixNoHandovers)
		case v.Path == "" && hint(n.Key) != "":
			v.Field(n.Key).Fail("unknown field", hint(n.Key))
		default:
			return false
		}
		return true
	})
	v.Node = &rest
	return v
}

// findField returns the zero field if there is none of that name.
func findField(fields []field, name string) field {
	for _, f := range fields {
		if f.name == name {
			return f
		}
	}
	return field{}
}
