package cli

import (
	"cmp"
	"reflect"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

// The types whose names end in JSON are all that -o json prints. Scripts rely on these forms, so a field may be added
// but never renamed or removed. testdata/forms.jsonl shows each of them.

// toJSON makes a form of a message of the API. Each field gets the message's field that has the name of its JSON key.
// A tag such as from:"app.name" names another source, and from:"-" leaves the field to the caller or to fillComputed.
//
// An enum becomes its word, a route its text, and any other message its own form. What is not set is null, and an
// empty list is [].
func toJSON[Form any, Message proto.Message](message Message) (form Form) {
	fillForm(reflect.ValueOf(&form).Elem(), message.ProtoReflect())
	return form
}

// hasComputedFields is a form with fields that are computed from its message.
type hasComputedFields interface{ fillComputed(message proto.Message) }

func fillForm(form reflect.Value, message protoreflect.Message) {
	for field, to := range form.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if path := cmp.Or(field.Tag.Get("from"), key); path != "-" {
			copyField(to, message, path)
		}
	}
	if form, ok := form.Addr().Interface().(hasComputedFields); ok {
		form.fillComputed(message.Interface())
	}
}

func copyField(to reflect.Value, message protoreflect.Message, path string) {
	name, rest, nested := strings.Cut(path, ".")
	field := message.Descriptor().Fields().ByName(protoreflect.Name(name))
	switch value := message.Get(field); {
	case nested:
		copyField(to, value.Message(), rest)
	case field.IsList():
		list := value.List()
		to.Set(reflect.MakeSlice(to.Type(), list.Len(), list.Len()))
		for i := range list.Len() {
			copyValue(to.Index(i), field, list.Get(i))
		}
	case message.Has(field) || !field.HasPresence():
		copyValue(to, field, value)
	}
}

func copyValue(to reflect.Value, field protoreflect.FieldDescriptor, value protoreflect.Value) {
	if to.Kind() == reflect.Pointer {
		to.Set(reflect.New(to.Type().Elem()))
		to = to.Elem()
	}
	switch value := value.Interface().(type) {
	case protoreflect.EnumNumber:
		to.SetString(enumNumberWord(field.Enum(), value))
	case protoreflect.Message:
		switch message := value.Interface().(type) {
		case *timestamppb.Timestamp:
			to.Set(reflect.ValueOf(message.AsTime()))
		case *model.Route:
			to.SetString(message.Text())
		default:
			fillForm(to, value)
		}
	default:
		to.Set(reflect.ValueOf(value))
	}
}

// mapSlice converts a list. The result is never nil, so that JSON shows [] for an empty one.
func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func nonNil(items []string) []string { return append([]string{}, items...) }
