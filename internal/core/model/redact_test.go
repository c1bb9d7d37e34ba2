package model

import "testing"

func TestRedactorLeavesNoPartOfAValueThatWasCut(t *testing.T) {
	redact := Redactor([]*Secret{
		{Name: "a", Value: []byte("0123456789abcdef\nno\n")}, {Name: "b", Value: []byte("hunter2\nsecret")},
	})
	for text, want := range map[string]string{
		"no 0123456789abcdef!":  "no ${secret.a}!",
		"hunter2 and 01234567…": "${secret.b} and ${secret.a}…",
		"456789ab…":             "${secret.a}…",
		"hunter2 and more…":     "${secret.b} and more…",
		"${secret.b} again":     "${secret.b} again",
		"port 012…":             "port 012…",
		"port 01234":            "port 01234",
	} {
		if got := redact(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
