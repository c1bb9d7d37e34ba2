// Package yamldoc reads YAML and JSON documents as the types that their fields have, and reports what is wrong with
// them. It owns encodings, YAML's syntax and ${var.K}. It knows no kind of document, and does no I/O.
//
// A problem gives the file, the line, the cause and the likely fix, and holds nothing that a terminal would act on.
// Time and memory are bounded whatever the input.
package yamldoc

import "github.com/belay-run/belay/internal/core/model"

// Limits on what one Reader reads. Those on single values are in package model.
const (
	MaxProblems = 10
	maxDepth    = 32
	// An alias or a variable counts towards these two each time it is used.
	MaxValues    = 250_000
	maxTextBytes = 16 << 20
)

// Reader is the state of reading some files together. Its zero value has no variables.
type Reader struct {
	// Vars holds the value of each ${var.K} under K.
	Vars map[string]string

	Problems, Warnings []Problem
	// Stopped is set once reading on would be of no use: a limit is passed, or Problems is full.
	Stopped bool

	usedVars          []string
	values, textBytes int
}

// Open returns the top of a document that Parse has yielded. Folder is absolute, and relative paths start there.
func (r *Reader) Open(file, folder string, root *Node) Value {
	doc := &Document{Reader: r, File: file, Folder: folder, Lines: map[model.FieldPath]int{"": root.Line}}
	return Value{Node: root, Doc: doc}
}

// Report records a problem.
func (r *Reader) Report(at Position, cause, fix string) {
	if !r.Stopped {
		r.Problems = append(r.Problems, Problem{at.File, at.Line, cause, fix})
		r.Stopped = len(r.Problems) == MaxProblems
	}
}

// Add records a problem that has no file yet.
func (r *Reader) Add(file string, p *Problem) { r.Report(Position{file, p.Line}, p.Cause, p.Fix) }

// Stop records a last problem.
func (r *Reader) Stop(at Position, cause, fix string) {
	r.Report(at, cause, fix)
	r.Stopped = true
}

// Warn records something that does not keep the files from being applied.
func (r *Reader) Warn(at Position, cause, fix string) {
	r.Warnings = append(r.Warnings, Problem{at.File, at.Line, cause, fix})
}
