//go:build ruleguard

// Package rules has the checks of style that golangci-lint lacks. Its gocritic linter runs them.
package rules

import "github.com/quasilyte/go-ruleguard/dsl"

func headerOnlyDeclares(m dsl.Matcher) {
	m.Match(
		`if $init; $_ { $*_ }`,
		`if $init; $_ { $*_ } else { $*_ }`,
		`if $init; $_ { $*_ } else if $*_ { $*_ }`,
		`if $init; $_ { $*_ } else if $*_ { $*_ } else { $*_ }`,
		`switch $init; $_ { $*_ }`,
		`switch $init; { $*_ }`,
	).
		Where(!m["init"].Text.Matches(`^[\w, ]+ := `)).
		Report(`a header only declares what it tests: put $init on a line of its own`)
}

func oneStatementToALine(m dsl.Matcher) {
	m.Match(`$first; $second`).
		Where(m["first"].Line == m["second"].Line).
		Report(`one statement to a line`)
}
