package importer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// Note names something that was not carried over, or not as it was, and says what to do.
type Note struct {
	noteTarget
	Text string
}

// String returns "file:line: key: text", which is safe to print.
func (n Note) String() string { return yamldoc.Printable(n.position.String()) + ": " + n.brief() }

func (n Note) brief() string {
	if n.key == "" {
		return yamldoc.Printable(n.Text)
	}
	return yamldoc.Printable(n.key + ": " + n.Text)
}

func compareNotes(a, b Note) int {
	return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line), cmp.Compare(a.key, b.key),
		cmp.Compare(a.Text, b.Text))
}

// dropped starts the note on what is missing from the manifests altogether.
const dropped = "not carried over; "

// position is a line of a file, or with line 0 all of it.
type position struct {
	file string
	line int
}

func (p position) String() string { return yamldoc.Position{File: p.file, Line: p.line}.String() }

func (p position) problem(cause, fix string) yamldoc.Problem {
	return yamldoc.Problem{File: p.file, Line: p.line, Cause: cause, Fix: fix}
}

func (p position) inputError(cause, fix string) error {
	return &yamldoc.Error{Problems: []yamldoc.Problem{p.problem(cause, fix)}}
}

// noteTarget is what a note is about.
type noteTarget struct {
	position
	// key is empty for a note on a whole file, and app for one that concerns no one app.
	key, app string
}

func (im *importer) note(about noteTarget, format string, args ...any) {
	im.notes = append(im.notes, Note{about, fmt.Sprintf(format, args...)})
}

// set makes a change to a spec, unless belay would refuse it, which becomes a note.
func (im *importer) set(about noteTarget, spec *model.Spec, change func(*model.Spec)) {
	candidate := &model.Spec{
		Image:  &model.Image{Name: "trial"},
		Env:    map[string]string{},
		Files:  map[string]*model.File{},
		Memory: spec.Memory,
	}
	change(candidate)
	field, refused := errors.AsType[*model.FieldError](
		model.ValidateManifest(&model.Manifest{Name: "trial", Spec: candidate}))
	if refused {
		im.note(about, dropped+"%s; %s", field.Cause, field.Fix)
		return
	}
	change(spec)
}
