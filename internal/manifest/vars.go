package manifest

import (
	"regexp"
	"strings"

	"github.com/belay-run/belay/internal/model"
)

// text reads a scalar that is used as it is stored: ${var.K} is replaced, and $${...} loses its escape.
func (d *document) text(v value) string {
	var out strings.Builder
	for _, piece := range d.substitute(v) {
		out.WriteString(piece.Text)
	}
	return out.String()
}

// template reads a scalar that the cell will pass through model.Expand. The references that were written
// stay references, and all else stays text, whatever a variable's value holds or sits beside.
func (d *document) template(v value) string {
	var out, plain strings.Builder
	for _, piece := range d.substitute(v) {
		if !piece.Reference {
			plain.WriteString(piece.Text)
			continue
		}
		if strings.HasSuffix(plain.String(), "$") {
			d.fail(v, "a variable leaves a $ just before "+model.Quote(piece.Text)+", which would escape it", "put another character between them")
		}
		out.WriteString(model.Escape(plain.String()) + piece.Text)
		plain.Reset()
	}
	return out.String() + model.Escape(plain.String())
}

// openReference finds the start of a reference whose name goes on with a variable.
var openReference = regexp.MustCompile(`(?:^|[^$])\$\{((?:secret|app)\.[^${}]*)$`)

// substitute returns a scalar's pieces, with each ${var.K} turned into the plain text of its value.
func (d *document) substitute(v value) []model.Piece {
	if v.shape == nothing {
		d.fail(v, "there is no value", `write "" for an empty one, and put quotes around null, ~ and what starts with # or &`)
	}
	if !d.is(v, scalar, `put it in quotes if it starts with [ or {, or holds ": "`) {
		return nil
	}
	var pieces []model.Piece
	before := ""
	for piece := range model.Pieces(v.text) {
		written := piece.Text
		if name, isVar := strings.CutPrefix(piece.Name, "var."); isVar {
			if open := openReference.FindStringSubmatch(before); open != nil {
				d.check(v, model.ValidateReference(open[1]+written))
			}
			piece = model.Piece{Text: d.variable(v, name)}
		} else {
			d.check(v, model.ValidateReference(piece.Name))
		}
		if d.stopped {
			return nil
		}
		pieces, before = append(pieces, piece), written
	}
	return pieces
}

func (d *document) variable(v value, name string) string {
	text, ok := d.vars[name]
	if !ok {
		d.fail(v, "the variable "+model.Quote(name)+" has no value", "pass --var "+model.Quote(name+"=VALUE"))
	}
	d.spend(place{d.file, v.line}, 1, len(text))
	return text
}
