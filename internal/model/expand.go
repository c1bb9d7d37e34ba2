package model

import "regexp"

var placeholder = regexp.MustCompile(`\$?\$\{[^${}]*\}`)

// Expand replaces each ${NAME} that vars holds with its value, and each $${...} with the text ${...}.
// Any other ${...} stays as written, and values are not expanded again.
func Expand(text string, vars map[string]string) string {
	return placeholder.ReplaceAllStringFunc(text, func(match string) string {
		if match[1] == '$' {
			return match[1:]
		}
		if value, ok := vars[match[2:len(match)-1]]; ok {
			return value
		}
		return match
	})
}
