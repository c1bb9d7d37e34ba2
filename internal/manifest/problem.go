package manifest

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

const maxProblems = 10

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
	return Printable(Place(p.File, p.Line) + ": " + p.Cause + "; " + p.Fix)
}

type place struct {
	file string
	line int
}

func (p place) String() string { return Place(p.file, p.line) }

// Place writes "file:line", or with line 0 only the file.
func Place(file string, line int) string {
	if line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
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

func (l *loader) report(at place, cause, fix string) {
	if !l.stopped {
		l.problems = append(l.problems, Problem{File: at.file, Line: at.line, Cause: cause, Fix: fix})
		l.stopped = len(l.problems) == maxProblems
	}
}

// stop reports a last problem.
func (l *loader) stop(at place, cause, fix string) {
	l.report(at, cause, fix)
	l.stopped = true
}
