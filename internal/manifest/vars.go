package manifest

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

// text reads a scalar that is used as it is stored: ${var.K} is replaced, and $${...} loses its escape.
func (d *document) text(v value) string {
	var out strings.Builder
	for _, piece := range d.substitute(v, model.ValidateReference) {
		out.WriteString(piece.Text)
	}
	return out.String()
}

// argument reads a template that others can see, and private one that may have secrets.
func (d *document) argument(v value) string { return d.template(v, model.ValidateReference) }
func (d *document) private(v value) string  { return d.template(v, model.ValidatePrivateReference) }

// template reads a scalar that the cell will pass through model.Expand. The references that were written
// stay references, and all else stays text, whatever a variable's value holds or sits beside.
func (d *document) template(v value, check func(reference string) error) string {
	var out, plain strings.Builder
	for _, piece := range d.substitute(v, check) {
		if !piece.Reference {
			plain.WriteString(piece.Text)
			continue
		}
		if strings.HasSuffix(plain.String(), "$") {
			d.fail(v, "a variable leaves a $ just before "+model.Quote(piece.Text)+", which would escape it",
				"put another character between them")
		}
		out.WriteString(model.Escape(plain.String()) + piece.Text)
		plain.Reset()
	}
	return out.String() + model.Escape(plain.String())
}

// nestedReference finds a reference whose name has variables in it, such as ${secret.db-${var.stage}}.
var nestedReference = regexp.MustCompile(`\$?\$\{(?:secret|app)\.(?:[^${}]*\$\{var\.[^${}]*\})+[^${}]*\}`)

// flatten puts the variables' values into a nested reference.
func (d *document) flatten(v value, nested string, check func(reference string) error) string {
	if strings.HasPrefix(nested, "$$") {
		return nested
	}
	var name strings.Builder
	for piece := range model.Pieces(nested[2 : len(nested)-1]) {
		if piece.Reference {
			piece.Text = d.variable(v, strings.TrimPrefix(piece.Name, "var."))
		}
		name.WriteString(piece.Text)
	}
	// A name that passes has none of the characters that could end the reference.
	if err := check(name.String()); err != nil {
		d.check(v, err)
		return ""
	}
	return "${" + name.String() + "}"
}

// substitute returns a scalar's pieces, with each ${var.K} turned into the plain text of its value.
func (d *document) substitute(v value, check func(reference string) error) []model.Piece {
	if v.shape == nothing {
		d.fail(v, "there is no value",
			`write "" for an empty one, and put quotes around null, ~ and what starts with # or &`)
	}
	if !d.is(v, scalar, `put it in quotes if it starts with [ or {, or holds ": "`) {
		return nil
	}
	var pieces []model.Piece
	text := nestedReference.ReplaceAllStringFunc(v.text, func(nested string) string {
		return d.flatten(v, nested, check)
	})
	for piece := range model.Pieces(text) {
		if name, isVar := strings.CutPrefix(piece.Name, "var."); isVar {
			piece = model.Piece{Text: d.variable(v, name)}
		} else {
			d.check(v, check(piece.Name))
		}
		if d.stopped {
			return nil
		}
		pieces = append(pieces, piece)
	}
	return pieces
}

func (d *document) variable(v value, name string) string {
	text, ok := d.vars[name]
	if !ok {
		d.fail(v, "the variable "+model.Quote(name)+" has no value", "pass --var "+model.Quote(name+"=VALUE"))
	}
	d.usedVars[name] = true
	d.spend(place{d.file, v.line}, 1, len(text))
	return text
}

// warnOfUnusedVars names no value, which may be a password.
func (l *loader) warnOfUnusedVars() {
	for _, name := range slices.Sorted(maps.Keys(l.vars)) {
		if !l.usedVars[name] {
			l.warnings = append(l.warnings, Problem{
				File:  "--var " + model.Quote(name),
				Cause: "no file uses it",
				Fix:   "leave it out, or write " + model.Quote("${var."+name+"}") + " where its value belongs",
			})
		}
	}
}
