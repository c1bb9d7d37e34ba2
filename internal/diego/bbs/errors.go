package bbs

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/translate"
)

// refusalError is an error that has one of Diego's types.
type refusalError struct {
	kind    diego.Error_Type
	message string
}

func (e *refusalError) Error() string { return e.message }

func refuse(kind diego.Error_Type, format string, args ...any) error {
	return &refusalError{kind, fmt.Sprintf(format, args...)}
}

// asError is the inverse of errorOf.
func asError(e *diego.Error) error {
	if e == nil {
		return nil
	}
	return &refusalError{e.Type, e.Message}
}

var errorTypes = map[refusal.Code]diego.Error_Type{
	refusal.CodeInvalid:  diego.Error_InvalidRequest,
	refusal.CodeNotFound: diego.Error_ResourceNotFound,
	refusal.CodeConflict: diego.Error_ResourceConflict,
}

func errorOf(err error) *diego.Error {
	e := &diego.Error{Type: diego.Error_UnknownError, Message: err.Error()}
	if refused, ok := errors.AsType[*refusalError](err); ok {
		e.Type = refused.kind
	} else if refused, ok := errors.AsType[*refusal.Error](err); ok {
		e.Type = errorTypes[refused.Code]
	} else if _, ok := errors.AsType[*tasks.StateError](err); ok {
		e.Type = diego.Error_InvalidStateTransition
	} else if errors.Is(err, tasks.ErrOtherCell) {
		e.Type = diego.Error_RunningOnDifferentCell
	}
	return e
}

// checkName refuses a name that could not be stored, or be a key in the store.
func checkName(field, name string) error {
	if name == "" || len(name) > diego.MaxName || !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
		return refuse(diego.Error_InvalidRequest, "%s must be from 1 to %d bytes of UTF-8 text", field, diego.MaxName)
	}
	return nil
}

func checkDomain(domain string) error {
	if domain == translate.NativeDomain {
		return refuse(diego.Error_InvalidRequest, "the domain %q is kept for belay's own apps; choose another",
			translate.NativeDomain)
	}
	return checkName("domain", domain)
}
