package manifest

import (
	"path"

	"github.com/belay-run/belay/internal/core/model"
)

// This file has the ways in which a field of a Kubernetes document is read, ignored or refused.

const onlyKubernetes = "only Kubernetes has a use for it"

// with reads several fields alike.
func (f fields) with(read func(value), names ...string) fields {
	for _, name := range names {
		f[name] = read
	}
	return f
}

// isEmpty reports whether a value asks for nothing.
func (n *node) isEmpty() bool {
	return n == nil || n.shape == nothing || n.text == "" && len(n.children) == 0
}

func (d *document) warn(v value, why string) {
	if !v.isEmpty() {
		d.warnings = append(d.warnings, Problem{
			File:  d.file,
			Line:  v.line,
			Cause: string(v.path) + " is ignored",
			Fix:   why,
		})
	}
}

// ignored reads a field that makes no difference to security or data.
func (d *document) ignored(why string) func(value) {
	return func(v value) { d.warn(v, why) }
}

// refused reads a field that belay can neither honour nor safely ignore.
func (d *document) refused(cause, fix string) func(value) {
	return func(v value) {
		if !v.isEmpty() {
			d.fail(v, cause, fix)
		}
	}
}

// each reads the items of a list.
func (d *document) each(v value, read func(value)) {
	if d.is(v, list, "start each item with a hyphen") {
		for i, n := range v.children {
			if !d.stopped {
				read(d.child(n, v.path.Index(i)))
			}
		}
	}
}

func (d *document) boolean(v value) bool { return d.truth(v, "write one of those") }

// checked reads a text into a place, and has it judged.
func (d *document) checked(into *string, read func(value) string, check func(string) error) func(value) {
	return func(v value) {
		*into = read(v)
		d.check(v, check(*into))
	}
}

// either refuses a mapping that has both of two fields.
func (d *document) either(v value, a, b string) {
	first, second := v.entry(a), v.entry(b)
	if first != nil && second != nil && first.shape != nothing && second.shape != nothing {
		d.fail(v, "it has both "+a+" and "+b, "remove one")
	}
}

// notBare refuses a field with nothing after it, which Kubernetes takes for absent and its writer hardly meant so.
func (d *document) notBare(v value, key string) {
	if n := v.entry(key); n != nil && n.shape == nothing {
		d.fail(value{n, v.path.Key(key)}, "it has no value, which would count as leaving it out",
			"write "+key+": {}, or remove it")
	}
}

func (d *document) required(v value, key, fix string) {
	if v.shape == mapping && v.entry(key).isEmpty() {
		d.fail(value{v.node, v.path.Key(key)}, "it is missing", fix)
	}
}

func (d *document) installation(v value) string {
	folder := d.text(v)
	if !path.IsAbs(folder) {
		d.fail(v, model.Quote(folder)+" is not a whole path", "name a folder on the cells, such as /opt/NAME")
	}
	return path.Clean(folder)
}
