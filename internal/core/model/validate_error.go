package model

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf8"
)

// FieldPath names a setting in a manifest's own words, as in ready.every, routes[1] or files["a.conf"].
// It is safe to print. The empty path is the whole value.
type FieldPath string

var plainKey = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)

// Key returns the path of a field or a map entry under p.
func (p FieldPath) Key(name string) FieldPath {
	switch {
	case !plainKey.MatchString(name):
		return p + FieldPath("["+Quote(name)+"]")
	case p == "":
		return FieldPath(name)
	default:
		return p + FieldPath("."+name)
	}
}

// Index returns the path of a list item under p.
func (p FieldPath) Index(i int) FieldPath {
	return p + FieldPath("["+strconv.Itoa(i)+"]")
}

// FieldError says what is wrong with one value. Its text is one line, and safe to print.
type FieldError struct {
	Path  FieldPath
	Cause string
	Fix   string
}

func (e *FieldError) Error() string {
	if e.Path == "" {
		return e.Cause + "; " + e.Fix
	}
	return string(e.Path) + ": " + e.Cause + "; " + e.Fix
}

func invalid(fix, cause string, args ...any) *FieldError {
	return &FieldError{Cause: fmt.Sprintf(cause, args...), Fix: fix}
}

// ManifestError holds the first few things that are wrong with a manifest. Its text has a line for each.
type ManifestError struct {
	Fields []*FieldError
}

func (e *ManifestError) Error() string { return errors.Join(e.Unwrap()...).Error() }

// Unwrap returns e's fields.
func (e *ManifestError) Unwrap() []error {
	errs := make([]error, len(e.Fields))
	for i, field := range e.Fields {
		errs[i] = field
	}
	return errs
}

// Quote makes a user's text fit for an error: quoted, cut if it is long, and with everything escaped that
// a terminal would act on or not show.
func Quote(text string) string {
	const longest = 80
	if utf8.RuneCountInString(text) > longest {
		return fmt.Sprintf("%.*q...", longest, text)
	}
	return strconv.Quote(text)
}
