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
	place
	// Key is empty for a note on a whole file.
	Key  string
	Text string
	// app is the one that it concerns, if any.
	app string
}

// String returns "file:line: key: text", which is safe to print.
func (n Note) String() string { return yamldoc.Printable(n.place.String()) + ": " + n.brief() }

func (n Note) brief() string {
	if n.Key == "" {
		return yamldoc.Printable(n.Text)
	}
	return yamldoc.Printable(n.Key + ": " + n.Text)
}

func compareNotes(a, b Note) int {
	return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line), cmp.Compare(a.Key, b.Key),
		cmp.Compare(a.Text, b.Text))
}

// dropped starts the note on what the manifests lack altogether.
const dropped = "not carried over; "

// place is a line of a file, or with line 0 all of it.
type place struct {
	file string
	line int
}

func (p place) String() string { return yamldoc.Position{File: p.file, Line: p.line}.String() }

func (p place) problem(cause, fix string) yamldoc.Problem {
	return yamldoc.Problem{File: p.file, Line: p.line, Cause: cause, Fix: fix}
}

func (p place) refuse(cause, fix string) error {
	return &yamldoc.Error{Problems: []yamldoc.Problem{p.problem(cause, fix)}}
}

// subject is what a note is about.
type subject struct {
	place
	key, app string
}

func (j *job) note(about subject, format string, args ...any) {
	j.notes = append(j.notes, Note{
		place: about.place,
		Key:   about.key,
		Text:  fmt.Sprintf(format, args...),
		app:   about.app,
	})
}

// set makes a change to a spec, unless belay would refuse it, which becomes a note.
func (j *job) set(about subject, spec *model.Spec, change func(*model.Spec)) {
	trial := &model.Spec{
		Image:  &model.Image{Name: "trial"},
		Env:    map[string]string{},
		Files:  map[string]*model.File{},
		Memory: spec.Memory,
	}
	change(trial)
	field, refused := errors.AsType[*model.FieldError](
		model.ValidateManifest(&model.Manifest{Name: "trial", Spec: trial}))
	if refused {
		j.note(about, dropped+"%s; %s", field.Cause, field.Fix)
		return
	}
	change(spec)
}
