package screen

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// acts reports whether a terminal would obey r, or reorder or break the text around it, in place of showing it.
func acts(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' && r != '\t' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Visible spells out the control characters, line ends, bidi controls and invalid bytes in text, as Go
// would quote them. Tabs stay.
func Visible(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, acts) {
		return text
	}
	var shown strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if acts(r) || r == utf8.RuneError && size == 1 {
			quoted := fmt.Sprintf("%+q", text[:size])
			shown.WriteString(quoted[1 : len(quoted)-1])
		} else {
			shown.WriteString(text[:size])
		}
		text = text[size:]
	}
	return shown.String()
}

var colourCode = regexp.MustCompile(`\x1b\[[0-9;:]*m`)

// Output makes a span of a line that an app wrote. Its colours and its DOS line end are dropped, since
// spelling them out would bury the text.
func Output(text string) Span {
	if strings.Contains(text, "\x1b") {
		text = colourCode.ReplaceAllString(text, "")
	}
	return Plain.Text(strings.TrimSuffix(text, "\r"))
}

// escapeJSON escapes what encoding/json leaves raw though a terminal acts on it. The value stays the same.
func escapeJSON(data []byte) []byte {
	escaped := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if r != '\n' && acts(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}
