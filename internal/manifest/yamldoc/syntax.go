package yamldoc

import (
	"cmp"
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

// advice puts an error of the YAML library in a user's words.
type advice struct {
	cause, fix string
	// atStart says that the fault is where the unfinished construct began, and not where the library gave up.
	atStart bool
}

var (
	unclosedQuote = advice{"the quote that opens here is never closed", "close it", true}
	badEscape     = advice{
		"a backslash starts no known escape", `write \\ for a backslash, or use single quotes`, false,
	}
)

// scannerAdvice is keyed by a part of the library's message. Its error has no code for these faults, and its stage and
// marks do not tell them apart: a key without its colon and a quote without its end can have the same ones. A message
// that matches none is shown as it is.
var scannerAdvice = map[string]advice{
	"max depth": {tooDeep, "check for brackets that are never closed", false},
	"could not find expected ':'": {
		"this line is not a key and a value",
		`write "key: value" with a space after the colon, or indent a line that continues a value`, true,
	},
	"unexpected end of stream":      unclosedQuote,
	"unexpected document indicator": unclosedQuote,
	"unknown escape":                badEscape,
	"hexadecimal number":            badEscape,
	"Unicode character escape":      {"an escape is not a whole character", "write the character itself", false},
	"alphabetic or numeric": {
		"a value that starts with * or & is an alias or an anchor", "put the value in quotes", false,
	},
	"cannot start any token": {"a value cannot start with this character", "put the value in quotes", false},
}

// source is the lines of a text that the library could not read.
type source []string

// clamp returns the nearest line that exists. A mark may lie after the last.
func (s source) clamp(line int) int { return min(max(line, 1), len(s)) }

// from returns the rest of the line at a mark.
func (s source) from(mark yaml.Mark) string {
	if mark.Line != s.clamp(mark.Line) {
		return ""
	}
	line := []rune(s[mark.Line-1])
	return string(line[min(max(mark.Column-1, 0), len(line)):])
}

var (
	tabIndent = regexp.MustCompile(`^[ ?:-]*\t`)
	listItem  = regexp.MustCompile(`^-(\s|$)`)
	aliasName = regexp.MustCompile(`^\*([^\s\[\]{},]+)`)
)

// advise goes by the stage that failed, and by what is written at the error's marks. Mark is where the library gave
// up. ContextMark, if it is set, is the start of the construct that it was reading.
func (s source) advise(failure *yaml.LoadError) advice {
	here := s.from(failure.Mark)
	switch {
	case failure.Stage == yaml.ComposerStage && aliasName.MatchString(here):
		return s.adviseOnAlias(aliasName.FindStringSubmatch(here)[1], failure.Mark.Line)
	case failure.Stage == yaml.ParserStage:
		return s.adviseOnStructure(failure)
	}
	for message, known := range scannerAdvice {
		if strings.Contains(failure.Message, message) {
			return known
		}
	}
	switch {
	case failure.ContextMark.Line == 0 && strings.HasPrefix(here, "-"):
		return advice{cause: "a list cannot start here", fix: "start it on a new line, or put the value in quotes"}
	case failure.ContextMark.Line == 0 && strings.HasPrefix(here, ":"):
		return advice{
			cause: "a colon is out of place",
			fix: `line this key up with its neighbours, check the line above for a missing ": ", ` +
				`or put a value that holds ": " in quotes`,
		}
	}
	return advice{}
}

// adviseOnStructure explains a token that is valid by itself, but not where it stands.
func (s source) adviseOnStructure(failure *yaml.LoadError) advice {
	here, construct := s.from(failure.Mark), s.from(failure.ContextMark)
	var byLine string
	if last := s.clamp(failure.Mark.Line); last > failure.ContextMark.Line {
		byLine = fmt.Sprintf(" by line %d", last)
	}
	switch {
	case strings.HasPrefix(here, "%"), strings.HasPrefix(construct, "!") && construct == here:
		return advice{} // The library's own words say more about a directive, or a tag with an unknown handle.
	case failure.ContextMark.Line == 0:
		return advice{cause: "there is more after the end of the document", fix: "put a line of --- between two apps"}
	case failure.ContextMark == failure.Mark:
		return advice{cause: "a value is missing", fix: "check for a stray comma or an unclosed bracket"}
	case strings.HasPrefix(construct, "["):
		return advice{
			"the list that starts here lacks a comma or its ]" + byLine,
			"add it, and put quotes around items that hold any of []{}", true,
		}
	case strings.HasPrefix(construct, "{"):
		return advice{
			"the mapping that starts here lacks a comma or its }" + byLine,
			"add it, and put quotes around values that hold any of []{}", true,
		}
	case listItem.MatchString(construct):
		return advice{
			cause: "a list item was expected here",
			fix:   `line it up with its neighbours, and start it with "- "`,
		}
	default:
		return advice{
			cause: "a key was expected here",
			fix:   "line it up with its neighbours, or put quotes around the whole value",
		}
	}
}

// adviseOnAlias explains an alias that has no anchor in its own document.
func (s source) adviseOnAlias(name string, line int) advice {
	earlier := false
	for i, text := range slices.Backward(s[:line]) {
		words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t[]{},", r) })
		if earlier && slices.Contains(words, "&"+name) {
			return advice{
				cause: fmt.Sprintf("the anchor %s on line %d belongs to an earlier document, and ends at its ---",
					model.Quote(name), i+1),
				fix: "write the value again in this document",
			}
		}
		earlier = earlier || strings.HasPrefix(text, "---")
	}
	return advice{
		cause: "a value that starts with * is an alias, and this one has no anchor",
		fix:   "put the value in quotes, or define the anchor above it",
	}
}

// ExplainYAML turns the YAML library's error about text into a problem.
func ExplainYAML(err error, text string) *Problem {
	problem := &Problem{Line: 1, Cause: "this is not valid YAML", Fix: "check the indentation, brackets and quotes"}
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return problem
	}
	lines := source(strings.Split(strings.TrimSuffix(text, "\n"), "\n"))
	problem.Line = lines.clamp(failure.Mark.Line)
	atTab := failure.Stage == yaml.ScannerStage && strings.HasPrefix(lines.from(failure.Mark), "\t")
	if atTab && tabIndent.MatchString(lines[problem.Line-1]) {
		return &Problem{Line: problem.Line, Cause: "the line is indented with a tab", Fix: "indent with spaces"}
	}
	found := lines.advise(failure)
	problem.Cause = cmp.Or(found.cause, problem.Cause+": "+model.Quote(failure.Message))
	problem.Fix = cmp.Or(found.fix, problem.Fix)
	if found.atStart {
		problem.Line = lines.clamp(failure.ContextMark.Line)
	}
	// What was pasted from elsewhere is the likelier cause, and the parser often stumbles a line later.
	for _, line := range []int{problem.Line, lines.clamp(problem.Line - 1)} {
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
