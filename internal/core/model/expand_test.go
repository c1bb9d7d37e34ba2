package model

import "testing"

func TestExpand(t *testing.T) {
	vars := map[string]string{"PORT": "80", "A": "${PORT}", "": "empty"}
	for text, want := range map[string]string{
		"":                   "",
		"a${PORT}b${PORT}":   "a80b80",
		"${A}":               "${PORT}",
		"$${PORT} $$${PORT}": "${PORT} $${PORT}",
		"${HOME} $PORT $$":   "${HOME} $PORT $$",
		"${B:-${PORT}}":      "${B:-80}",
		"${PORT":             "${PORT",
	} {
		if got := Expand(text, vars); got != want {
			t.Errorf("%q expands to %q, want %q", text, got, want)
		}
		if got := Expand(Escape(text), vars); got != text {
			t.Errorf("%q, escaped, expands to %q", text, got)
		}
	}
}
