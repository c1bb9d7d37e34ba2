package importer

import (
	"crypto/rand"
	"encoding/hex"
	"iter"
	"regexp"
	"strconv"
	"strings"
)

// placeholders holds the tokens that stand in a text for secrets and references, so that the user's own ${...} stays
// apart from belay's. A token has only letters and digits, so it survives quoting, URLs and the splitting of commands.
type placeholders struct {
	prefix   string
	pattern  *regexp.Regexp
	byNumber []placeholder
	tokens   map[placeholder]string
}

// placeholder is a reference, such as ${app.db}, or else the secret value of a variable.
type placeholder struct {
	reference   string
	name, value string
	// text is the value with placeholders for the other secrets that it was made of.
	text string
	from position
	// within says which part of which variable the value is, if it is only a part.
	within string
}

func newPlaceholders() *placeholders {
	stem := "m" + hex.EncodeToString([]byte(rand.Text()[:12]))
	return &placeholders{prefix: stem, pattern: regexp.MustCompile(stem + `(\d+)m`), tokens: map[placeholder]string{}}
}

// token returns the token that stands for a placeholder.
func (m *placeholders) token(meaning placeholder) string {
	if m.tokens[meaning] == "" {
		m.tokens[meaning] = m.prefix + strconv.Itoa(len(m.byNumber)) + "m"
		m.byNumber = append(m.byNumber, meaning)
	}
	return m.tokens[meaning]
}

func (m *placeholders) reference(text string) string { return m.token(placeholder{reference: text}) }

func (m *placeholders) anyIn(text string) bool { return strings.Contains(text, m.prefix) }

// isToken reports whether a text is one placeholder and nothing else.
func (m *placeholders) isToken(text string) bool {
	return strings.HasPrefix(text, m.prefix) && m.pattern.FindString(text) == text
}

// split yields each stretch of plain text, and the placeholder after it, which is nil for the last.
func (m *placeholders) split(text string) iter.Seq2[string, *placeholder] {
	return func(yield func(string, *placeholder) bool) {
		start := 0
		for _, at := range m.pattern.FindAllStringSubmatchIndex(text, -1) {
			n, _ := strconv.Atoi(text[at[2]:at[3]])
			if !yield(text[start:at[0]], &m.byNumber[n]) {
				return
			}
			start = at[1]
		}
		yield(text[start:], nil)
	}
}

// replace puts something else in the place of each secret.
func (m *placeholders) replace(text string, with func(placeholder) string) string {
	if !m.anyIn(text) {
		return text
	}
	var out strings.Builder
	for plain, found := range m.split(text) {
		out.WriteString(plain)
		if found != nil && found.reference != "" {
			out.WriteString(m.token(*found))
		} else if found != nil {
			out.WriteString(with(*found))
		}
	}
	return out.String()
}

// reveal puts the secrets' values back.
func (m *placeholders) reveal(text string) string {
	return m.replace(text, func(secret placeholder) string { return secret.value })
}

// redact makes a text fit for a message, which must not give a secret away.
func (m *placeholders) redact(text string) string {
	return m.replace(text, func(secret placeholder) string { return "${" + secret.name + "}" })
}

func (m *placeholders) hasSecret(text string) bool { return m.redact(text) != text }
