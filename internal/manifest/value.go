package manifest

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

// This file reads nodes as the types that fields have. After a problem each function returns a stand-in,
// so that the rest of the document is still checked.

// is reports whether v has the shape wanted.
func (d *document) is(v value, wanted shape, fix string) bool {
	if v.shape != wanted {
		d.fail(v, fmt.Sprintf("expected %s but found %s", wanted, v.shape), fix)
	}
	return v.shape == wanted
}

// child notes where a setting is written.
func (d *document) child(n *node, path model.FieldPath) value {
	d.lines[path] = n.line
	return value{n, path}
}

// fields reads a mapping whose keys belay chooses, with a function for each.
type fields map[string]func(value)

// object reads v by known, and takes a field with no value for one that is left out.
func (d *document) object(v value, example string, known fields) {
	if !d.is(v, mapping, "write it as in "+example) {
		return
	}
	for _, n := range v.children {
		field := value{n, v.path.Key(n.key)}
		switch read := known[n.key]; {
		case d.stopped:
			return
		case read == nil:
			d.fail(field, "unknown field", suggestField(n.key, known))
		case n.shape != nothing:
			read(d.child(n, field.path))
		}
	}
}

// entries yields a mapping whose keys the user chooses.
func (d *document) entries(v value, example string) iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		if !d.is(v, mapping, "write it as in "+example) {
			return
		}
		lines := map[string]int{}
		for _, n := range v.children {
			problems := len(d.problems)
			name := d.text(value{&node{shape: scalar, line: n.line, text: n.key}, v.path.Key(n.key)})
			entry := d.child(n, v.path.Key(name))
			if first, twice := lines[name]; twice {
				d.fail(entry, fmt.Sprintf("it is already set on line %d", first), "remove one")
			}
			lines[name] = n.line
			if d.stopped || len(d.problems) == problems && !yield(name, entry) {
				return
			}
		}
	}
}

// items reads each item of a list. A single value is a list of one.
func items[T any](d *document, v value, read func(value) T) []T {
	nodes := v.children
	if v.shape == scalar {
		nodes = []*node{v.node}
	} else if !d.is(v, list, "write it as in [one, two]") {
		return nil
	}
	var out []T
	for i, n := range nodes {
		if !d.stopped {
			out = append(out, read(d.child(n, v.path.Index(i))))
		}
	}
	return out
}

func (d *document) truth(v value, fix string) bool {
	switch text := d.text(v); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		d.fail(v, model.Quote(text)+" is not true or false", fix)
	}
	return false
}

func (d *document) integer(v value) int32 {
	text := d.text(v)
	// Programs that write JSON often give a whole number as 3.0.
	n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		d.fail(v, model.Quote(text)+" is out of range", "check the number")
	} else if err != nil {
		d.fail(v, model.Quote(text)+" is not a whole number", "write only digits, as in 3")
	}
	return int32(n)
}

// positive reads a field in which zero could not be told from the default.
func (d *document) positive(v value) int32 {
	n := d.integer(v)
	if n == 0 {
		d.fail(v, "it cannot be 0", "use at least 1, or leave it out for the default")
	}
	return n
}

var bareNumber = regexp.MustCompile(`^[0-9]{1,12}(\.[0-9]{1,12})?$`)

func (d *document) duration(v value) *durationpb.Duration {
	text := d.text(v)
	duration, err := time.ParseDuration(text)
	switch {
	case err == nil:
		return durationpb.New(duration)
	case bareNumber.MatchString(text):
		d.fail(v, text+" needs a unit", fmt.Sprintf("write %[1]ss for seconds, or %[1]sms, %[1]sm or %[1]sh", text))
	default:
		d.fail(v, model.Quote(text)+" is not a duration", "write a number and ms, s, m or h, as in 30s or 1h30m")
	}
	return nil
}

func (d *document) size(v value) int64 {
	size, err := model.ParseSize(d.text(v))
	d.check(v, err)
	return size
}

func (d *document) route(v value) *model.Route {
	route, err := model.ParseRoute(d.text(v))
	d.check(v, err)
	return route
}

// choice reads one of a few words, in either case.
func choice[T any](d *document, v value, words map[string]T) T {
	text := d.text(v)
	chosen, ok := words[strings.ToLower(text)]
	if !ok {
		d.fail(v, "unknown value "+model.Quote(text), suggest(text, slices.Sorted(maps.Keys(words))))
	}
	return chosen
}
