package yamldoc

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/belay-run/belay/internal/core/model"
)

var tooDeep = fmt.Sprintf("values are nested more than %d deep", maxDepth)

// syntaxAdvice puts the parser's commonest complaints in a user's words. The parser tells them apart only
// by their text. With atStart, the fault is where the unfinished thing began, not where the parser gave up.
var syntaxAdvice = []struct {
	complaint  string
	atStart    bool
	cause, fix string
}{
	{"max depth", false, tooDeep, "check for brackets that are never closed"},
	{"could not find expected ':'", true, "this line is not a key and a value",
		`write "key: value" with a space after the colon, or indent a line that continues a value`},
	{"mapping values are not allowed", false, "a colon is out of place",
		`line this key up with its neighbours, check the line above for a missing ": ", ` +
			`or put a value that holds ": " in quotes`},
	{"did not find expected key", false, "a key was expected here",
		"line it up with its neighbours, or put quotes around the whole value"},
	{"did not find expected '-'", false, "a list item was expected here",
		`line it up with its neighbours, and start it with "- "`},
	{"block sequence entries are not allowed", false, "a list cannot start here",
		"start it on a new line, or put the value in quotes"},
	{"',' or ']'", true, "the list that starts here lacks a comma or its ]",
		"add it, and put quotes around items that hold any of []{}"},
	{"',' or '}'", true, "the mapping that starts here lacks a comma or its }",
		"add it, and put quotes around values that hold any of []{}"},
	{"unexpected end of stream", true, "the quote that opens here is never closed", "close it"},
	{"unexpected document indicator", true, "the quote that opens here is never closed", "close it"},
	{"unknown escape", false, "a backslash starts no known escape", `write \\ for a backslash, or use single quotes`},
	{"hexadecimal number", false, "a backslash starts no known escape",
		`write \\ for a backslash, or use single quotes`},
	{"Unicode character escape", false, "an escape is not a whole character", "write the character itself"},
	{"unknown anchor", false, "a value that starts with * is an alias, and this one has no anchor",
		"put the value in quotes, or define the anchor above it"},
	{"alphabetic or numeric", false, "a value that starts with * or & is an alias or an anchor",
		"put the value in quotes"},
	{"cannot start any token", false, "a value cannot start with this character", "put the value in quotes"},
	{"did not find expected node content", false, "a value is missing",
		"check for a stray comma or an unclosed bracket"},
	{"<document start>", false, "there is more after the end of the document", "put a line of --- between two apps"},
}

var tabIndent = regexp.MustCompile(`^ *\t`)

// ExplainYAML turns the parser's error about text into a problem.
func ExplainYAML(err error, text string) *Problem {
	problem := &Problem{Line: 1, Cause: "this is not valid YAML", Fix: "check the indentation, brackets and quotes"}
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return problem
	}
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	within := func(line int) int { return min(max(line, 1), len(lines)) }
	problem.Line = within(failure.Mark.Line)
	problem.Cause += ": " + model.Quote(failure.Message)
	if strings.Contains(failure.Message, "tab character") ||
		strings.Contains(failure.Message, "cannot start any token") && tabIndent.MatchString(lines[problem.Line-1]) {
		return &Problem{Line: problem.Line, Cause: "the line is indented with a tab", Fix: "indent with spaces"}
	}
	if name, line := anchorAbove(failure.Message, lines[:problem.Line]); line != 0 {
		problem.Cause = fmt.Sprintf("the anchor %s on line %d belongs to an earlier document, and ends at its ---",
			model.Quote(name), line)
		problem.Fix = "write the value again in this document"
		return problem
	}
	for _, advice := range syntaxAdvice {
		if strings.Contains(failure.Message, advice.complaint) {
			problem.Cause = advice.cause
			problem.Fix = advice.fix
			if advice.atStart {
				problem.Line = within(failure.ContextMark.Line)
			}
			if last := within(failure.Mark.Line); last > problem.Line && strings.Contains(advice.complaint, "','") {
				problem.Cause += fmt.Sprintf(" by line %d", last)
			}
			break
		}
	}
	// What was pasted from elsewhere is the likelier cause, and the parser often stumbles a line later.
	for _, line := range []int{problem.Line, within(problem.Line - 1)} {
		switch start := strings.TrimSpace(lines[line-1]); {
		case strings.HasPrefix(start, "```"):
			return &Problem{Line: line, Cause: "this is a Markdown code fence", Fix: "remove both fences"}
		case strings.HasPrefix(start, "//"):
			return &Problem{Line: line, Cause: "// does not start a comment", Fix: "use #"}
		}
		for word := range strings.SplitSeq(lines[line-1], " ") {
			if strings.HasPrefix(word, "#") {
				break
			}
			if lookalike := Lookalike(word); lookalike != nil {
				lookalike.Line = line
				return lookalike
			}
		}
	}
	return problem
}

var unknownAnchor = regexp.MustCompile(`unknown anchor '([^']+)'`)

// anchorAbove finds the anchor that the parser's complaint says is unknown, in a document before that of the last line.
func anchorAbove(complaint string, lines []string) (name string, line int) {
	match := unknownAnchor.FindStringSubmatch(complaint)
	if match == nil {
		return "", 0
	}
	earlier := false
	for i, text := range slices.Backward(lines) {
		words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t[]{},", r) })
		if earlier && slices.Contains(words, "&"+match[1]) {
			return match[1], i + 1
		}
		earlier = earlier || strings.HasPrefix(text, "---")
	}
	return "", 0
}

// Lookalike finds what word processors and web pages put in place of YAML's spaces and quotes, in text
// that is not quoted. YAML would take those for part of the value.
func Lookalike(text string) *Problem {
	if first, _ := utf8.DecodeRuneInString(text); strings.ContainsRune("“”„‘’", first) {
		return &Problem{
			Cause: fmt.Sprintf("%c is a curly quote, which YAML does not read as a quote", first),
			Fix:   `type a straight " or ' instead, or put those around it to keep it`,
		}
	}
	for _, r := range text {
		if r != ' ' && unicode.Is(unicode.Zs, r) || r == '\u200B' || r == '\u2060' || r == '\uFEFF' {
			return &Problem{
				Cause: fmt.Sprintf("there is a non-breaking or invisible space, %U", r),
				Fix:   "delete it or type a plain space instead, or put the value in quotes to keep it",
			}
		}
	}
	return nil
}
