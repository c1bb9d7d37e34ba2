package yamldoc

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

// Text reads a scalar that is used as it is stored: ${var.K} is replaced, and $${...} loses its escape.
func (v Value) Text() string {
	var out strings.Builder
	for _, piece := range v.substitute(model.ValidateReference) {
		out.WriteString(piece.Text)
	}
	return out.String()
}

// Argument reads a template that others can see, and that may therefore not refer to a secret.
func (v Value) Argument() string { return v.template(model.ValidateReference) }

// Private reads a template that may refer to secrets.
func (v Value) Private() string { return v.template(model.ValidatePrivateReference) }

// template reads a scalar that the cell will pass through model.Expand. The references that were written
// stay references, and all else stays text, whatever a variable's value holds or sits beside.
func (v Value) template(check func(reference string) error) string {
	var out, plain strings.Builder
	for _, piece := range v.substitute(check) {
		if !piece.Reference {
			plain.WriteString(piece.Text)
			continue
		}
		if strings.HasSuffix(plain.String(), "$") {
			v.Fail("a variable leaves a $ just before "+model.Quote(piece.Text)+", which would escape it",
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
func (v Value) flatten(nested string, check func(reference string) error) string {
	if strings.HasPrefix(nested, "$$") {
		return nested
	}
	var name strings.Builder
	for piece := range model.Pieces(nested[2 : len(nested)-1]) {
		if piece.Reference {
			piece.Text = v.variable(strings.TrimPrefix(piece.Name, "var."))
		}
		name.WriteString(piece.Text)
	}
	// A name that passes has none of the characters that could end the reference.
	if err := check(name.String()); err != nil {
		v.Check(err)
		return ""
	}
	return "${" + name.String() + "}"
}

// substitute returns a scalar's pieces, with each ${var.K} turned into the plain text of its value.
func (v Value) substitute(check func(reference string) error) []model.Piece {
	if v.Shape == Nothing {
		v.Fail("there is no value",
			`write "" for an empty one, and put quotes around null, ~ and what starts with # or &`)
	}
	if !v.Is(Scalar, `put it in quotes if it starts with [ or {, or holds ": "`) {
		return nil
	}
	var pieces []model.Piece
	text := nestedReference.ReplaceAllStringFunc(v.Raw, func(nested string) string {
		return v.flatten(nested, check)
	})
	for piece := range model.Pieces(text) {
		if name, isVar := strings.CutPrefix(piece.Name, "var."); isVar {
			piece = model.Piece{Text: v.variable(name)}
		} else {
			v.Check(check(piece.Name))
		}
		if v.Doc.Stopped {
			return nil
		}
		pieces = append(pieces, piece)
	}
	return pieces
}

func (v Value) variable(name string) string {
	text, ok := v.Doc.Vars[name]
	if !ok {
		v.Fail("the variable "+model.Quote(name)+" has no value", "pass --var "+model.Quote(name+"=VALUE"))
	}
	v.Doc.usedVars = append(v.Doc.usedVars, name)
	v.Doc.count(v.Position(), 1, len(text))
	return text
}

// WarnOfUnusedVars names the variables that no file has used. It shows no value, since one may be a password.
func (r *Reader) WarnOfUnusedVars() {
	for _, name := range slices.Sorted(maps.Keys(r.Vars)) {
		if !slices.Contains(r.usedVars, name) {
			r.Warn(Position{File: "--var " + model.Quote(name)}, "no file uses it",
				"leave it out, or write "+model.Quote("${var."+name+"}")+" where its value belongs")
		}
	}
}
