package yamldoc

import (
	"cmp"
	"errors"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// Document is the state of reading one document.
type Document struct {
	*Reader
	File, Folder string
	// Lines says where each setting that was read is written.
	Lines map[model.FieldPath]int
	// Failed lists the settings that already have a problem.
	Failed []model.FieldPath
}

// Value is a node, and the setting of a document that it is being read as.
type Value struct {
	*Node
	Path model.FieldPath
	Doc  *Document
}

// At returns an empty value on the line of a setting, or on the document's first if that setting is not written.
func (d *Document) At(path model.FieldPath) Value {
	return Value{&Node{Line: cmp.Or(d.Lines[path], d.Lines[""])}, path, d}
}

// Field returns a mapping's value for a key. One that is absent is an empty value on the mapping's line.
func (v Value) Field(key string) Value {
	return Value{cmp.Or(v.Entry(key), &Node{Line: v.Line}), v.Path.Key(key), v.Doc}
}

// WithText returns a scalar in v's place, for a part of v that is read by itself.
func (v Value) WithText(text string) Value {
	v.Node = &Node{Shape: Scalar, Line: v.Line, Raw: text}
	return v
}

// StandsFor records that some settings of the app come from v, so that their problems are reported on its line.
func (v Value) StandsFor(paths ...model.FieldPath) Value {
	for _, path := range paths {
		v.Doc.Lines[path] = v.Line
	}
	return v
}

// Position is where v is written.
func (v Value) Position() Position { return Position{v.Doc.File, v.Line} }

// Report reports a problem with v.
func (v Value) Report(cause, fix string) {
	if v.Path != "" {
		cause = string(v.Path) + ": " + cause
	}
	v.Doc.Report(v.Position(), cause, fix)
}

// Fail reports a problem with v, unless it has failed already.
func (v Value) Fail(cause, fix string) {
	if !v.Doc.Stopped && !slices.Contains(v.Doc.Failed, v.Path) {
		v.Doc.Failed = append(v.Doc.Failed, v.Path)
		v.Report(cause, fix)
	}
}

// Check fails v if there is an error from one of model's parsers.
func (v Value) Check(err error) {
	if field, ok := errors.AsType[*model.FieldError](err); ok {
		v.Fail(field.Cause, field.Fix)
	}
}
