package yamldoc

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Error holds the first few things that are wrong with the files. Its text has a line for each.
type Error struct {
	Problems []Problem
}

func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, problem := range e.Problems {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}

// Problem is one thing that is wrong with a file.
type Problem struct {
	File  string
	Line  int // from 1, or 0 for the whole file
	Cause string
	Fix   string
}

// String returns "file:line: cause; fix", which is safe to print.
func (p Problem) String() string {
	return Printable(Position{p.File, p.Line}.String() + ": " + p.Cause + "; " + p.Fix)
}

// Position is a line of a file, or with line 0 the whole file.
type Position struct {
	File string
	Line int
}

// String returns "file:line", or only the file.
func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// Printable escapes whatever a terminal would act on or not show. Values are quoted where they are
// mentioned; this catches file names and other packages' words.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range strings.ToValidUTF8(text, string(utf8.RuneError)) {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
