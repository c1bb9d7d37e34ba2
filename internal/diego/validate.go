package diego

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Diego's own limits, in bytes.
const (
	maxAnnotation   = 10 << 10
	maxRoutes       = 128 << 10
	maxMountedFiles = 1 << 20
)

// Limits that belay adds to model.MaxInstances.
const (
	// MaxProcessGUID bounds the guid of a desired LRP, in characters.
	MaxProcessGUID = 200
	// MaxName bounds any other guid, a domain, a cell ID and an address, as Diego's database does.
	MaxName = 255
	// MaxActionDepth bounds how deep actions nest.
	MaxActionDepth = 32
	// MaxPorts bounds the ports of a desired LRP, and each of its lists of checks.
	MaxPorts = 1000
	// MaxDefinitionBytes bounds an encoded desired LRP, update or task definition.
	MaxDefinitionBytes = 2 << 20
)

var guidForm = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// fieldError says what is wrong with the field at a path.
type fieldError struct{ path, cause string }

func (e *fieldError) Error() string { return "Invalid field: " + e.path + " " + e.cause }

// rule fails unless ok.
func rule(ok bool, field, cause string) error {
	if ok {
		return nil
	}
	return &fieldError{field, cause}
}

// within puts a field's name before the path of an error from inside it.
func within(field string, err error) error {
	if inner, ok := err.(*fieldError); ok { //nolint:errorlint // It is never wrapped.
		return &fieldError{field + "." + inner.path, inner.cause}
	}
	return err
}

// part checks a message that must be there.
func part[M any](field string, m *M, check func(*M) error) error {
	if m == nil {
		return &fieldError{field, "is missing"}
	}
	return within(field, check(m))
}

// optional checks a message if it is there.
func optional[M any](field string, m *M, check func(*M) error) error {
	if m == nil {
		return nil
	}
	return within(field, check(m))
}

// each returns the first error among a list's entries.
func each[M any](field string, list []*M, check func(*M) error) error {
	for i, m := range list {
		if err := check(m); err != nil {
			return within(fmt.Sprintf("%s[%d]", field, i), err)
		}
	}
	return nil
}

func required(field, text string) error { return rule(text != "", field, "is missing") }

func notNegative(field string, n int32) error { return rule(n >= 0, field, "is negative") }

func atMost(field string, n, most int, unit string) error {
	if n <= most {
		return nil
	}
	return &fieldError{field, fmt.Sprintf("has %d %s, over the limit of %d", n, unit, most)}
}

// storable accepts text that can be part of a key, or of a record that is not Diego's.
func storable(field, text string) error {
	return cmp.Or(
		atMost(field, utf8.RuneCountInString(text), MaxName, "characters"),
		rule(utf8.ValidString(text) && !strings.Contains(text, "\x00"), field, "must be UTF-8, with no NUL"),
	)
}

func name(field, text string) error { return cmp.Or(required(field, text), storable(field, text)) }

func guid(field, text string, longest int) error {
	return cmp.Or(
		required(field, text),
		rule(guidForm.MatchString(text), field, "may hold only letters, digits, hyphens and underscores"),
		atMost(field, len(text), longest, "characters"),
	)
}
