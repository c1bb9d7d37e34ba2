// Package refusal is the error with which a command says that it changed nothing. Its message is for the user: it
// names the thing, the cause and what to do next.
package refusal

import (
	"fmt"

	"github.com/agnivade/levenshtein"
)

// Code is why a command was refused. Each protocol maps it to a status of its own.
type Code int

// The codes.
const (
	CodeInvalid Code = iota + 1
	CodeNotFound
	CodeConflict
	CodeUnauthenticated
)

// Error says that a command changed nothing, and why.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Message }

// Invalid refuses a request that could never succeed.
func Invalid(format string, args ...any) error {
	return &Error{CodeInvalid, fmt.Sprintf(format, args...)}
}

// NotFound refuses a request that names something which does not exist.
func NotFound(format string, args ...any) error {
	return &Error{CodeNotFound, fmt.Sprintf(format, args...)}
}

// Conflict refuses a request that does not fit the present state.
func Conflict(format string, args ...any) error {
	return &Error{CodeConflict, fmt.Sprintf(format, args...)}
}

// Unauthenticated refuses a caller whose token has expired or is no longer stored.
func Unauthenticated(format string, args ...any) error {
	return &Error{CodeUnauthenticated, fmt.Sprintf(format, args...)}
}

// IfInvalid turns the result of a validation into a refusal, or into nil if it passed.
func IfInvalid(err error) error {
	if err == nil {
		return nil
	}
	return Invalid("%v", err)
}

// Suggest asks whether the nearest known name was meant. If none is near, it returns the advice.
func Suggest(name string, known []string, advice string) string {
	const longestCompared, mostEdits = 253, 2
	best := min(mostEdits+1, len(name))
	for _, candidate := range known {
		if len(name) > longestCompared {
			break
		}
		if edits := levenshtein.ComputeDistance(name, candidate); edits < best {
			advice, best = fmt.Sprintf("did you mean %s?", candidate), edits
		}
	}
	return advice
}
