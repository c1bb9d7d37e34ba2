package model

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Redactor returns what replaces each line of the secrets' values with the reference to that secret.
// It leaves lines of under 4 bytes, which ordinary text is full of. In a text that was cut to
// length, and so ends with an ellipsis, it also replaces the part of a value that is left.
func Redactor(secrets []*Secret) func(string) string {
	const shortest = 4
	var pairs [][2]string
	for _, secret := range secrets {
		for line := range strings.Lines(string(secret.GetValue())) {
			line = strings.TrimSpace(line)
			if len(line) >= shortest && utf8.ValidString(line) {
				pairs = append(pairs, [2]string{line, SecretReference(secret.Name)})
			}
		}
	}
	// One value may begin with another.
	slices.SortStableFunc(pairs, func(a, b [2]string) int { return cmp.Compare(len(b[0]), len(a[0])) })
	var flat []string
	for _, secret := range secrets { // The cell may have put in a reference, and a value may be a part of that.
		flat = append(flat, SecretReference(secret.GetName()), SecretReference(secret.GetName()))
	}
	for _, pair := range pairs {
		flat = append(flat, pair[:]...)
	}
	whole := strings.NewReplacer(flat...)
	return func(text string) string {
		kept, cut := strings.CutSuffix(text, "…")
		for at := 0; cut && at <= len(kept)-shortest; at++ {
			for _, pair := range pairs {
				// A log splits a very long line, so a text may also start within a value.
				if strings.HasPrefix(pair[0], kept[at:]) || at == 0 && strings.Contains(pair[0], kept) {
					return whole.Replace(kept[:at]) + pair[1] + "…"
				}
			}
		}
		return whole.Replace(text)
	}
}
