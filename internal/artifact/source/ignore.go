package source

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/textfile"
)

// The patterns are matched here, and not by go-git's gitignore, because that would upload files which git leaves out.
// In v5.19, "**" never backtracks, so "**/config/key" misses config/x/config/key. A "!" that names a folder brings back
// all that is in it. "[!a]" and "[[:digit:]]" are misread. The tests compare these rules with git itself.

// IgnoreFile lists what is left out of the folder that it is in, as a .gitignore would.
const IgnoreFile = ".belayignore"

const maxIgnoreBytes = 256 << 10

// rule is one line of an ignore file.
type rule struct {
	// base is the path of the file's folder with a slash after it, or empty at the top.
	base string
	// pattern matches the path below base if the rule is anchored, and else the last name in it.
	pattern                        *regexp.Regexp
	anchored, onlyFolders, negated bool
}

// rules are those that hold in one folder. The last that matches decides.
type rules []rule

// ignore reports whether a path is left out, and whether any rule matched it, which may be a negated one.
func (all rules) ignore(path string, isFolder bool) (ignored, matched bool) {
	for _, r := range slices.Backward(all) {
		if r.matches(path, isFolder) {
			return !r.negated, true
		}
	}
	return false, false
}

// includesByName reports whether a negated rule includes a path for its name, and not along with every hidden file
// beside it.
func (all rules) includesByName(path string, isFolder bool) bool {
	other := path[:strings.LastIndexByte(path, '/')+1] + ".x"
	return slices.ContainsFunc(all, func(r rule) bool {
		return r.negated && r.matches(path, isFolder) && !r.matches(other, isFolder)
	})
}

func (r rule) matches(path string, isFolder bool) bool {
	subject := path[strings.LastIndexByte(path, '/')+1:]
	if r.anchored {
		subject = path[len(r.base):]
	}
	return (isFolder || !r.onlyFolders) && r.pattern.MatchString(subject)
}

// with adds the rules of the ignore file in the folder base. Its errors start with that file's path.
func (all rules) with(base string, data []byte) (rules, error) {
	data, err := textfile.Decode(data)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return nil, fmt.Errorf("%q is not text; save it as UTF-8", base+IgnoreFile)
	}
	all = slices.Clip(all)
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	for i, line := range strings.Split(text, "\n") {
		// A byte order mark may start any line of files that were joined.
		line = trimSpaces(strings.TrimLeft(line, "\ufeff"))
		if line == "" || line[0] == '#' {
			continue
		}
		r, err := parseRule(base, line)
		if err != nil {
			return nil, fmt.Errorf("line %d of %q, %s, %w", i+1, base+IgnoreFile, model.Quote(line), err)
		}
		all = append(all, r)
	}
	return all, nil
}

// trimSpaces drops the spaces and tabs at the end that no backslash keeps.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " \t")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && trimmed != line {
		return line[:len(trimmed)+1]
	}
	return trimmed
}

func parseRule(base, line string) (rule, error) {
	r := rule{base: base}
	if !utf8.ValidString(line) {
		return r, errors.New("is not UTF-8; save the file as that")
	}
	line, r.negated = strings.CutPrefix(line, "!")
	line, r.onlyFolders = strings.CutSuffix(line, "/")
	r.anchored = strings.Contains(line, "/")
	// Git would take it and match nothing, and what was meant to be left out would be uploaded.
	if strings.HasPrefix(line, "./") || strings.HasPrefix(line, "../") {
		return r, errors.New(`could match nothing; start it with "/" for this folder`)
	}
	expression, err := globToRegexp([]rune(strings.TrimPrefix(line, "/")))
	if err != nil {
		return r, err
	}
	r.pattern, err = regexp.Compile("(?s)^" + expression + "$")
	if err != nil {
		return r, errors.New("has brackets with a backward range or an unknown class; correct them")
	}
	return r, nil
}

// globToRegexp makes a regular expression of a pattern, so that no match takes more than linear time.
func globToRegexp(glob []rune) (string, error) {
	var out strings.Builder
	for i := 0; i < len(glob); i++ {
		switch glob[i] {
		case '*':
			first := i
			for i+1 < len(glob) && glob[i+1] == '*' {
				i++
			}
			deep := i > first && (first == 0 || glob[first-1] == '/')
			switch {
			case deep && i+1 == len(glob):
				out.WriteString(".+")
			case deep && glob[i+1] == '/':
				out.WriteString("(?:.+/)?")
				i++
			default:
				out.WriteString("[^/]*")
			}
		case '?':
			out.WriteString("[^/]")
		case '[':
			class, n := classToRegexp(glob[i+1:])
			if n == 0 {
				return "", errors.New(`has a "[" without its "]"; write \[ for the character itself`)
			}
			out.WriteString(class)
			i += n
		case '\\':
			i++
			if i == len(glob) {
				return "", errors.New(`ends with a backslash; write "/" between and after folders`)
			}
			fallthrough
		default:
			out.WriteString(regexp.QuoteMeta(string(glob[i])))
		}
	}
	return out.String(), nil
}

var namedClass = regexp.MustCompile(`^\[:[a-z]+:\]`)

// classToRegexp reads what follows a "[". It returns how many characters it took, or zero if there is no "]".
func classToRegexp(glob []rune) (class string, n int) {
	first := 0
	class = "["
	if len(glob) > 0 && (glob[0] == '!' || glob[0] == '^') {
		first = 1
		class = "[^/"
	}
	for i := first; i < len(glob); i++ {
		named := namedClass.FindString(string(glob[i:min(len(glob), i+len("[:xdigit:]"))]))
		switch {
		case glob[i] == ']' && i > first:
			return class + "]", i + 1
		case named != "":
			class += named
			i += len(named) - 1
		case glob[i] == '-' && i > first:
			class += "-"
		case glob[i] == '\\' && i+1 < len(glob):
			i++
			fallthrough
		default:
			class += fmt.Sprintf(`\x{%x}`, glob[i])
		}
	}
	return "", 0
}

// literalRule is the pattern for one path from the top, whatever its characters.
func literalRule(path string) rule {
	return rule{anchored: true, pattern: regexp.MustCompile("^" + regexp.QuoteMeta(string([]rune(path))) + "$")}
}
