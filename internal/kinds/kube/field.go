package kube

import (
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// This file has the ways in which a field of a Kubernetes document is read, ignored or refused.

type (
	value  = yamldoc.Value
	fields = yamldoc.Fields
)

const oneProgram = "a member runs one program"

// OneVolume is why other volumes are refused.
const OneVolume = "a member has one volume, for all of its data"

// These read the fields that many documents have, and that belay ignores or refuses.
var (
	OnlyKubernetes = Ignored("only Kubernetes has a use for it")
	OwnProbes      = Ignored("belay has its own check")
	OwnScheduling  = Ignored("belay spreads members over cells and zones, and the annotation " + Annotation +
		"tags chooses among cells")
	OwnLifecycle = Refused("belay starts and stops the program itself", "remove it")
	NoIsolation  = Refused("belay would not enforce it",
		"remove it; the annotation "+Annotation+"user chooses the user")
	NoSidecars   = Refused(oneProgram, "remove it, and prepare the image or the cells beforehand")
	NoContainers = Refused(oneProgram, "remove it")
	mustExist    = Ignored("it must exist")
)

func skip(value) {}

// Set reads a field into a variable.
func Set[T any](into *T, read func(value) T) func(value) {
	return func(v value) { *into = read(v) }
}

// Text reads a field into a string.
func Text(into *string) func(value) { return Set(into, value.Text) }

// Bool reads a field into a bool.
func Bool(into *bool) func(value) { return Set(into, value.Bool) }

// Invalid is the error that a kind's check returns for a value that it refuses.
func Invalid(cause, fix string) error { return &model.FieldError{Cause: cause, Fix: fix} }

// Checked reads a text, and reports the error of a check against it.
func Checked(read func(value) string, check func(string) error) func(value) string {
	return func(v value) string {
		text := read(v)
		v.Check(check(text))
		return text
	}
}

// List reads a field that is a list, or a single item, into a slice.
func List(into *[]string, read func(value) string) func(value) {
	return func(v value) { *into = yamldoc.Items(v, read) }
}

// Each reads a field that is a list.
func Each(read func(value)) func(value) {
	return func(v value) { v.Each(read) }
}

// Object reads a field that is a mapping of known fields.
func Object(example string, known fields) func(value) {
	return func(v value) { v.Object(example, known) }
}

// Ignore warns that a field is ignored, unless it is empty.
func Ignore(v value, why string) {
	if !v.IsEmpty() {
		v.Doc.Warn(v.Position(), string(v.Path)+" is ignored", why)
	}
}

// Ignored reads a field that makes no difference to security or data.
func Ignored(why string) func(value) {
	return func(v value) { Ignore(v, why) }
}

// Refused reads a field that belay can neither honour nor safely ignore.
func Refused(cause, fix string) func(value) {
	return func(v value) {
		if !v.IsEmpty() {
			v.Fail(cause, fix)
		}
	}
}

// RefuseBoth refuses a mapping that has both of two fields.
func RefuseBoth(v value, a, b string) {
	if v.Field(a).Shape != yamldoc.Nothing && v.Field(b).Shape != yamldoc.Nothing {
		v.Fail("it has both "+a+" and "+b, "remove one")
	}
}

// RefuseBare refuses a field with nothing after it. Kubernetes takes that for absent, which its writer hardly meant.
func RefuseBare(v value, key string) {
	if v.Has(key) && v.Field(key).Shape == yamldoc.Nothing {
		v.Field(key).Fail("it has no value, which would count as leaving it out", "write "+key+": {}, or remove it")
	}
}

// Require refuses a mapping in which a field is absent or empty.
func Require(v value, key, fix string) {
	if v.Shape == yamldoc.Mapping && v.Entry(key).IsEmpty() {
		v.Path = v.Path.Key(key)
		v.Fail("it is missing", fix)
	}
}
