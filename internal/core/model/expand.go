package model

import (
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var placeholder = regexp.MustCompile(`\$\$?\{[^${}]*\}`)

// Expand replaces each ${NAME} that vars holds with its value, and each $${...} with the text ${...}.
// Any other ${...} stays as written, and values are not expanded again.
func Expand(text string, vars map[string]string) string {
	var out strings.Builder
	for piece := range Pieces(text) {
		if value, ok := vars[piece.Name]; ok && piece.Reference {
			out.WriteString(value)
		} else {
			out.WriteString(piece.Text)
		}
	}
	return out.String()
}

// Escape returns the text that Expand turns into exactly text.
func Escape(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(match string) string { return "$" + match })
}

// Piece is a stretch of a text as Expand sees it.
type Piece struct {
	// Text is what the piece becomes unless it is replaced.
	Text string
	// Reference is set for a ${NAME} that is not escaped, and then Name is NAME.
	Reference bool
	Name      string
}

// Pieces splits text into references and the plain text around them.
func Pieces(text string) iter.Seq[Piece] {
	return func(yield func(Piece) bool) {
		for rest := text; rest != ""; {
			piece, end := Piece{Text: rest}, len(rest)
			switch at := placeholder.FindStringIndex(rest); {
			case at == nil:
			case at[0] > 0:
				piece.Text, end = rest[:at[0]], at[0]
			case rest[1] == '$':
				piece.Text, end = rest[1:at[1]], at[1]
			default:
				end = at[1]
				piece = Piece{Text: rest[:end], Reference: true, Name: rest[2 : end-1]}
			}
			if !yield(piece) {
				return
			}
			rest = rest[end:]
		}
	}
}

// namesWithPrefix lists what follows a prefix in the templates' references, once for each use.
func namesWithPrefix(prefix string, templates ...string) []string {
	var names []string
	for _, template := range templates {
		if !strings.Contains(template, "${"+prefix) {
			continue
		}
		for piece := range Pieces(template) {
			if name, ok := strings.CutPrefix(piece.Name, prefix); ok {
				names = append(names, name)
			}
		}
	}
	return names
}

// privateTemplates lists the values of env and the contents of files. Only these may refer to secrets.
func (s *Spec) privateTemplates() []string {
	templates := slices.Collect(maps.Values(s.GetEnv()))
	for _, file := range s.GetFiles() {
		templates = append(templates, file.GetContent())
	}
	return templates
}
