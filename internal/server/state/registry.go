package state

import (
	"fmt"
	"iter"
	"reflect"

	"google.golang.org/protobuf/proto"
)

// Key says where a record is kept.
type Key struct {
	Kind Kind
	Name string
}

// recordType is what is registered for a kind.
type recordType struct {
	kind      Kind
	prototype proto.Message
	name      func(proto.Message) string
	// differ and marshal may be nil.
	differ  func(a, b proto.Message) bool
	marshal func(proto.Message) ([]byte, error)
}

// The registry is written only while packages are initialised.
var (
	typesByKind   [kindLimit]*recordType
	typesByGoType = map[reflect.Type]*recordType{}
	newExtensions []func() Extension
)

// Table reads the records of one kind. They are written with [Tx.Put] and [Tx.Delete].
type Table[R proto.Message] struct{ kind Kind }

// Register adds a kind of record, with the function that gives each its name. Call it only to initialise a package's
// variable. A store that has records of the kind opens only in a program that imports that package.
func Register[R proto.Message](kind Kind, name func(R) string) Table[R] {
	goType := reflect.TypeFor[R]()
	if typesByKind[kind] != nil || typesByGoType[goType] != nil {
		panic(fmt.Sprintf("state: kind %d or %s is registered twice", kind, goType))
	}
	t := &recordType{kind: kind, prototype: *new(R), name: func(r proto.Message) string { return name(r.(R)) }}
	typesByKind[kind], typesByGoType[goType] = t, t
	return Table[R]{kind}
}

// WithQuickDiffer registers a cheap test that spares most writes a call of proto.Equal. It may miss a difference, but
// must not report one between equal records.
func (t Table[R]) WithQuickDiffer(differ func(a, b R) bool) Table[R] {
	typesByKind[t.kind].differ = func(a, b proto.Message) bool { return differ(a.(R), b.(R)) }
	return t
}

// WithMarshal registers a faster form of proto.Marshal. It must not return nil without an error.
func (t Table[R]) WithMarshal(marshal func(R) ([]byte, error)) Table[R] {
	typesByKind[t.kind].marshal = func(r proto.Message) ([]byte, error) { return marshal(r.(R)) }
	return t
}

// Get finds a record, or returns nil.
func (t Table[R]) Get(s *Snapshot, name string) R {
	found, _ := s.tables[t.kind].Get(name)
	record, _ := found.(R)
	return record
}

// List yields the records whose names have a prefix, in order.
func (t Table[R]) List(s *Snapshot, prefix string) iter.Seq[R] {
	return func(yield func(R) bool) {
		for _, record := range s.tables[t.kind].Under(prefix) {
			if !yield(record.(R)) {
				return
			}
		}
	}
}

// Extension is an index that another package derives from the records. Each snapshot has its own.
type Extension interface {
	// Follow is told of every write of any kind, and of each that is taken back. Either side may be nil.
	Follow(key Key, before, after proto.Message)
	// Fork returns a copy that can be written without changing this one. It is called for each commit.
	Fork() Extension
}

// RegisterExtension gives every snapshot an index, and returns the function that finds it there. Like [Register], it
// is only for initialising a package's variable.
func RegisterExtension[X Extension](empty func() X) func(*Snapshot) X {
	at := len(newExtensions)
	newExtensions = append(newExtensions, func() Extension { return empty() })
	return func(s *Snapshot) X { return s.extensions[at].(X) }
}

func keyOf(record proto.Message) Key {
	t := typesByGoType[reflect.TypeOf(record)]
	if t == nil {
		panic(fmt.Sprintf("state: %T is not a record", record))
	}
	return Key{t.kind, t.name(record)}
}

// equal compares two records of a kind. Either may be nil.
func equal(kind Kind, a, b proto.Message) bool {
	if differ := typesByKind[kind].differ; differ != nil && a != nil && b != nil && differ(a, b) {
		return false
	}
	return proto.Equal(a, b)
}

// encode never gives nil for a record, which would delete it.
func encode(kind Kind, record proto.Message) ([]byte, error) {
	if marshal := typesByKind[kind].marshal; marshal != nil {
		return marshal(record)
	}
	return proto.MarshalOptions{}.MarshalAppend([]byte{}, record)
}

// Decode returns the record in a row that is not sealed.
func Decode(row Row) (proto.Message, error) {
	if row.Kind < 1 || row.Kind >= kindLimit || typesByKind[row.Kind] == nil {
		return nil, fmt.Errorf("record %q is of kind %d, which only a newer belay knows", row.Name, row.Kind)
	}
	record := typesByKind[row.Kind].prototype.ProtoReflect().New().Interface()
	if err := proto.Unmarshal(row.Value, record); err != nil {
		return nil, fmt.Errorf("record %q of kind %d is damaged: %w", row.Name, row.Kind, err)
	}
	return record, nil
}
