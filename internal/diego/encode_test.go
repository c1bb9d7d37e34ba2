package diego

import (
	"bytes"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"
)

// fill goes by the schema, so it also sets a field that the encoder has not heard of.
func fill(t *rapid.T, m protoreflect.Message) {
	draw := func(field protoreflect.FieldDescriptor, empty protoreflect.Value) protoreflect.Value {
		name := string(field.Name())
		switch field.Kind() {
		case protoreflect.MessageKind:
			fill(t, empty.Message())
			return empty
		case protoreflect.StringKind:
			// These are around the lengths at which a prefix grows.
			length := rapid.OneOf(rapid.IntRange(0, 3), rapid.IntRange(120, 130),
				rapid.IntRange(16_370, 16_390)).Draw(t, name)
			return protoreflect.ValueOf(strings.Repeat(string([]byte{rapid.Byte().Draw(t, name)}), length))
		case protoreflect.BoolKind:
			return protoreflect.ValueOf(rapid.Bool().Draw(t, name))
		case protoreflect.EnumKind:
			return protoreflect.ValueOf(protoreflect.EnumNumber(rapid.Int32().Draw(t, name)))
		case protoreflect.Int32Kind:
			return protoreflect.ValueOf(rapid.Int32().Draw(t, name))
		case protoreflect.Uint32Kind:
			return protoreflect.ValueOf(rapid.Uint32().Draw(t, name))
		default:
			return protoreflect.ValueOf(rapid.Int64().Draw(t, name))
		}
	}
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		for range rapid.IntRange(0, 2).Draw(t, "values") {
			switch {
			case field.IsMap():
				entries := m.Mutable(field).Map()
				entries.Set(draw(field.MapKey(), protoreflect.Value{}).MapKey(),
					draw(field.MapValue(), entries.NewValue()))
			case field.IsList():
				list := m.Mutable(field).List()
				list.Append(draw(field, list.NewElement()))
			default:
				m.Set(field, draw(field, m.NewField(field)))
			}
		}
	}
}

func TestActualLRPsAreEncodedAsTheRuntimeWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := &ActualLRPsResponse{ActualLrps: []*ActualLRP{{}, {}}}
		got := &ActualLRPsResponse{}
		var encoded []byte
		ordered := true
		for _, actual := range want.ActualLrps {
			fill(t, actual.ProtoReflect())
			encoded = actual.AppendListed(encoded)
			ordered = ordered && len(actual.MetricTags) < 2
		}
		if err := proto.Unmarshal(encoded, got); err != nil || !proto.Equal(got, want) {
			t.Fatalf("it reads back as %.500v, with the error %v", got, err)
		}
		theirs, err := proto.Marshal(want)
		if err != nil || len(encoded) != len(theirs) || ordered && !bytes.Equal(encoded, theirs) {
			t.Fatalf("it is %.500x, and the runtime's is %.500x, with the error %v", encoded, theirs, err)
		}
	})
}

func TestSlotsAreEncodedAsTheRuntimeWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, got := &Slot{}, &Slot{}
		fill(t, want.ProtoReflect())
		if rapid.Bool().Draw(t, "common") {
			want.LastCrash, want.ExtraIn = nil, ""
		}
		encoded, err := want.Marshal()
		if _, theirs := proto.Marshal(want); (err == nil) != (theirs == nil) {
			t.Fatalf("the error is %v, and the runtime's is %v", err, theirs)
		}
		if err != nil {
			return
		}
		if err := proto.Unmarshal(encoded, got); err != nil || encoded == nil || !proto.Equal(got, want) {
			t.Fatalf("it reads back as %.500v, with the error %v", got, err)
		}
	})
}
