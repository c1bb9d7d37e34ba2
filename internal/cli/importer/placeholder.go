package importer

import (
	"crypto/rand"
	"encoding/hex"
	"iter"
	"regexp"
	"strconv"
	"strings"
)

// marks holds the tokens that stand in a text for secrets and references, so that the user's own ${...} stays
// apart from belay's. A token has only letters and digits, so it survives quoting, URLs and the splitting of commands.
type marks struct {
	stem    string
	form    *regexp.Regexp
	meaning []mark
	words   map[mark]string
}

// mark is a reference, such as ${app.db}, or else the secret value of a variable.
type mark struct {
	reference   string
	name, value string
	// text is the value with marks for the other secrets that it was made of.
	text string
	from place
	// within says which part of which variable the value is, if it is only a part.
	within string
}

func newMarks() *marks {
	stem := "m" + hex.EncodeToString([]byte(rand.Text()[:12]))
	return &marks{stem: stem, form: regexp.MustCompile(stem + `(\d+)m`), words: map[mark]string{}}
}

// word returns the token that stands for a placeholder.
func (m *marks) word(meaning mark) string {
	if m.words[meaning] == "" {
		m.words[meaning] = m.stem + strconv.Itoa(len(m.meaning)) + "m"
		m.meaning = append(m.meaning, meaning)
	}
	return m.words[meaning]
}

func (m *marks) reference(text string) string { return m.word(mark{reference: text}) }

func (m *marks) in(text string) bool { return strings.Contains(text, m.stem) }

// is reports whether a text is one mark and nothing else.
func (m *marks) is(text string) bool {
	return strings.HasPrefix(text, m.stem) && m.form.FindString(text) == text
}

// split yields each stretch of plain text, and the mark after it, which is nil for the last.
func (m *marks) split(text string) iter.Seq2[string, *mark] {
	return func(yield func(string, *mark) bool) {
		start := 0
		for _, at := range m.form.FindAllStringSubmatchIndex(text, -1) {
			n, _ := strconv.Atoi(text[at[2]:at[3]])
			if !yield(text[start:at[0]], &m.meaning[n]) {
				return
			}
			start = at[1]
		}
		yield(text[start:], nil)
	}
}

// replace puts something else in the place of each secret.
func (m *marks) replace(text string, with func(mark) string) string {
	if !m.in(text) {
		return text
	}
	var out strings.Builder
	for plain, found := range m.split(text) {
		out.WriteString(plain)
		if found != nil && found.reference != "" {
			out.WriteString(m.word(*found))
		} else if found != nil {
			out.WriteString(with(*found))
		}
	}
	return out.String()
}

// reveal puts the secrets' values back.
func (m *marks) reveal(text string) string {
	return m.replace(text, func(secret mark) string { return secret.value })
}

// describe makes a text fit for a message, which must not give a secret away.
func (m *marks) describe(text string) string {
	return m.replace(text, func(secret mark) string { return "${" + secret.name + "}" })
}

func (m *marks) hasSecret(text string) bool { return m.describe(text) != text }
