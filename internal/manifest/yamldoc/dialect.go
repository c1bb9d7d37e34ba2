package yamldoc

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// This file bridges the gaps between what manifests may hold and what the YAML parser takes. No change
// moves anything to another line.

var (
	bareReference = regexp.MustCompile(`\$\{([A-Za-z0-9_.-]+)\}`)
	longEscape    = regexp.MustCompile(`\\U([0-9A-Fa-f]{8})`)
	// An escaped backslash is matched so that what follows it is not taken for an escape.
	surrogatePair = regexp.MustCompile(`\\(\\|u[dD][89abAB][0-9A-Fa-f]{2}\\u[dD][c-fC-F][0-9A-Fa-f]{2})`)
)

// Adapt returns the text to parse, and what turns each scalar in it back into what was written.
//
// The braces of ${NAME} would end a value inside [...] or {...}, and the parser takes U+2028 and U+2029
// for line ends, which JSON and YAML 1.2 do not. Private-use characters stand in for those four.
func Adapt(text string) (string, *strings.Replacer) {
	documents := strings.Split("\n"+text, "\n---")
	for i, document := range documents {
		if surrogatePair.MatchString(document) && json.Valid([]byte(document)) {
			documents[i] = surrogatePair.ReplaceAllStringFunc(document, joinSurrogates)
		}
	}
	// The versions differ in how they type a scalar, and here a scalar's field decides that.
	text = strings.ReplaceAll(strings.Join(documents, "\n---"), "\n%YAML 1.2", "\n%YAML 1.1")[1:]

	spare := unusedCharacters(text, 4)
	if spare == nil {
		return text, strings.NewReplacer()
	}
	text = bareReference.ReplaceAllString(text, "$$"+spare[0]+"${1}"+spare[1])
	text = strings.NewReplacer("\u2028", spare[2], "\u2029", spare[3]).Replace(text)
	return text, strings.NewReplacer(spare[0], "{", spare[1], "}", spare[2], "\u2028", spare[3], "\u2029")
}

// joinSurrogates replaces the two escapes that JSON needs for one character, which YAML refuses.
func joinSurrogates(escapes string) string {
	var character string
	if escapes == `\\` || json.Unmarshal([]byte(`"`+escapes+`"`), &character) != nil {
		return escapes
	}
	return character
}

// unusedCharacters returns n private-use characters that text neither holds nor escapes, or nil.
func unusedCharacters(text string, n int) []string {
	const first = 0xF0000
	used := map[rune]bool{}
	for _, r := range text {
		if r >= first {
			used[r] = true
		}
	}
	for _, escape := range longEscape.FindAllStringSubmatch(text, -1) {
		if code, err := strconv.ParseInt(escape[1], 16, 32); err == nil {
			used[rune(code)] = true
		}
	}
	var unused []string
	for r := rune(first); r <= unicode.MaxRune; r++ {
		if used[r] {
			continue
		}
		unused = append(unused, string(r))
		if len(unused) == n {
			return unused
		}
	}
	return nil
}
