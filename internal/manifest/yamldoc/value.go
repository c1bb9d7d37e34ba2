package yamldoc

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
)

// This file reads values as the types that fields have. After a problem each function returns a placeholder,
// so that the rest of the document is still checked.

// Is reports whether v has the shape wanted, and fails it if not.
func (v Value) Is(wanted Shape, fix string) bool {
	if v.Shape != wanted {
		v.Fail(fmt.Sprintf("expected %s but found %s", wanted, v.Shape), fix)
	}
	return v.Shape == wanted
}

// child records where a setting is written.
func (v Value) child(n *Node, path model.FieldPath) Value {
	return Value{n, path, v.Doc}.StandsFor(path)
}

// Fields reads a mapping whose keys belay chooses, with a function for each.
type Fields map[string]func(Value)

// With adds several fields that are read alike.
func (f Fields) With(read func(Value), names ...string) Fields {
	for _, name := range names {
		f[name] = read
	}
	return f
}

// Object reads a mapping of known fields. A field with no value counts as left out.
func (v Value) Object(example string, known Fields) {
	if !v.Is(Mapping, "write it as in "+example) {
		return
	}
	for _, n := range v.Children {
		switch read := known[n.Key]; {
		case v.Doc.Stopped:
			return
		case read == nil:
			v.Field(n.Key).Fail("unknown field", Suggest(n.Key, slices.Sorted(maps.Keys(known))))
		case n.Shape != Nothing:
			read(v.child(n, v.Path.Key(n.Key)))
		}
	}
}

// Entries yields a mapping whose keys the user chooses.
func (v Value) Entries(example string) iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if !v.Is(Mapping, "write it as in "+example) {
			return
		}
		lines := map[string]int{}
		for _, n := range v.Children {
			problems := len(v.Doc.Problems)
			name := Value{n, v.Path.Key(n.Key), v.Doc}.WithText(n.Key).Text()
			entry := v.child(n, v.Path.Key(name))
			if first, twice := lines[name]; twice {
				entry.Fail(fmt.Sprintf("it is already set on line %d", first), "remove one")
			}
			lines[name] = n.Line
			if v.Doc.Stopped || len(v.Doc.Problems) == problems && !yield(name, entry) {
				return
			}
		}
	}
}

// Each reads the items of a list.
func (v Value) Each(read func(Value)) {
	if !v.Is(List, "start each item with a hyphen") {
		return
	}
	for i, n := range v.Children {
		if !v.Doc.Stopped {
			read(v.child(n, v.Path.Index(i)))
		}
	}
}

// Items returns what each item of a list is read as. A single value is a list of one.
func Items[T any](v Value, read func(Value) T) (out []T) {
	if v.Shape == Scalar {
		v.Node = &Node{Shape: List, Children: []*Node{v.Node}}
	}
	if v.Is(List, "write it as in [one, two]") {
		v.Each(func(item Value) { out = append(out, read(item)) })
	}
	return out
}

// Bool reads true or false, or one of YAML's older words for them.
func (v Value) Bool() bool { return v.BoolOr("write one of those") }

// BoolOr is Bool with a fix of the caller's own for any other text.
func (v Value) BoolOr(fix string) bool {
	switch text := v.Text(); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		v.Fail(model.Quote(text)+" is not true or false", fix)
	}
	return false
}

// Int reads a whole number.
func (v Value) Int() int32 {
	text := v.Text()
	// Programs that write JSON often give a whole number as 3.0.
	n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		v.Fail(model.Quote(text)+" is out of range", "check the number")
	} else if err != nil {
		v.Fail(model.Quote(text)+" is not a whole number", "write only digits, as in 3")
	}
	return int32(n)
}

var bareNumber = regexp.MustCompile(`^[0-9]{1,12}(\.[0-9]{1,12})?$`)

// Duration reads one such as 30s. It is nil after a problem.
func (v Value) Duration() *durationpb.Duration {
	text := v.Text()
	duration, err := time.ParseDuration(text)
	switch {
	case err == nil:
		return durationpb.New(duration)
	case bareNumber.MatchString(text):
		v.Fail(text+" needs a unit", fmt.Sprintf("write %[1]ss for seconds, or %[1]sms, %[1]sm or %[1]sh", text))
	default:
		v.Fail(model.Quote(text)+" is not a duration", "write a number and ms, s, m or h, as in 30s or 1h30m")
	}
	return nil
}

// Domain reads one that members' names can go under. It may be empty.
func (v Value) Domain() string {
	text := v.Text()
	if text == "" {
		return ""
	}
	domain, err := model.ParseDomain(text)
	v.Check(err)
	if slices.Contains([]string{"true", "false", "yes", "no", "on", "off"}, domain) {
		v.Fail("expected a domain but found "+domain, "write one such as db.localhost, or leave the field out")
	}
	return domain
}

// Parsed returns what reads a text with one of model's parsers.
func Parsed[T any](parse func(string) (T, error)) func(Value) T {
	return func(v Value) T {
		parsed, err := parse(v.Text())
		v.Check(err)
		return parsed
	}
}

// Choice reads one of a few words, in either case.
func Choice[T any](v Value, words map[string]T) T {
	text := v.Text()
	chosen, ok := words[strings.ToLower(text)]
	if !ok {
		v.Fail("unknown value "+model.Quote(text), Suggest(text, slices.Sorted(maps.Keys(words))))
	}
	return chosen
}
