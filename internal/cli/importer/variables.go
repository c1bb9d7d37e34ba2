package importer

import (
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"

	"github.com/belay-run/belay/internal/core/model"
)

// variable is a value from outside the imported file. Its text is a placeholder, unless it is plainly no secret.
type variable struct {
	text string
	from position
}

type variables map[string]variable

func (vs variables) get(name string) (variable, bool) {
	v, ok := vs[name]
	return v, ok
}

// lookUp gives a variable's real value, which must not be shown.
func (im *importer) lookUp(vs variables) template.Mapping {
	return func(name string) (string, bool) {
		v, ok := vs[name]
		value := im.placeholders.reveal(v.text)
		if !im.charge(v.from, 0, len(value)) {
			return "", true
		}
		return value, ok
	}
}

var fromShell = position{file: "your shell"}

func (im *importer) shell() variables {
	all := variables{}
	for _, pair := range im.Environ {
		if name, value, ok := strings.Cut(pair, "="); ok {
			all[name] = variable{im.mask(name, value, fromShell), fromShell}
		}
	}
	return all
}

var withDefault = regexp.MustCompile(`\$\{\w+:?[-+?]`)

// chargeVariables counts the variables in a text before compose-go fills them in. For each one that has a default,
// it reads the rest of the line again.
func (im *importer) chargeVariables(at position, text string) bool {
	for line := range strings.Lines(text) {
		uses := strings.Count(line, "$")
		if uses == 0 {
			continue
		}
		defaults := len(withDefault.FindAllStringIndex(line, maxDefaults+1))
		if defaults > maxDefaults {
			im.fail(at.inputError(fmt.Sprintf("a line has more than %d variables with a default", maxDefaults),
				"split the value into lines"))
		}
		if !im.charge(at, uses+defaults*len(line)/bytesPerValue/checksPerValue, 0) {
			return false
		}
	}
	return true
}

// readEnvFiles adds the variables of the files that the user named.
func (im *importer) readEnvFiles(paths []string, into, shell variables) error {
	for _, path := range paths {
		f, err := readInput(path, im.Stdin)
		if err != nil {
			return err
		}
		if err := im.parseEnv(f, into, shell.get); err != nil {
			return err
		}
	}
	return nil
}

const quotingAdvice = "put single quotes around a value that has a quote, a $ or several lines"

// parseEnv adds a file's variables to into. Its own ${NAME}s are looked up in outer first.
func (im *importer) parseEnv(f file, into variables, outer func(string) (variable, bool)) error {
	if !im.chargeVariables(f.at(0), f.text) || !im.charge(f.at(0), strings.Count(f.text, "="), 0) {
		return im.firstError
	}
	parsed := map[string]string{}
	lookUp := func(name string) (string, bool) {
		v, ok := outer(name)
		if text, own := parsed[name]; !ok && own {
			v, ok = variable{text: im.mask(name, text, f.at(0))}, true
		} else if !ok {
			v, ok = into[name]
		}
		size := len(im.placeholders.reveal(v.text))
		if size > model.MaxArgBytes {
			im.fail(f.at(0).inputError(model.Quote(name)+" is over the limit of "+model.FormatSize(model.MaxArgBytes),
				"keep so long a value in a file"))
		}
		if !im.charge(f.at(0), 0, size) {
			return "", true
		}
		return v.text, ok
	}
	unset, err := captureWarnings(func() error {
		return dotenv.ParseWithFormat(strings.NewReader(f.text+"\n"), f.name, parsed, lookUp, dotenv.DotEnv)
	})
	if err != nil {
		return explainEnv(f, err)
	}
	for line := range envLines(f.text, parsed) {
		if line.starts && encodedTail.MatchString(line.text) {
			return f.at(line.number).inputError("this line seems to be the end of the value above it", quotingAdvice)
		}
		im.noteUnset(f, line, unset)
	}
	for name, text := range parsed {
		into[name] = variable{im.mask(name, text, f.at(0)), f.at(0)}
	}
	return im.firstError
}

var (
	parserLine = regexp.MustCompile(`^line (\d+): `)
	assignment = regexp.MustCompile(`^\s*(?:export\s+)?([\w.-]+)\s*[=:]`)
	mention    = regexp.MustCompile(`\$\$|\$\{?([A-Za-z_]\w*)`)
	// encodedTail is the last line of some base64, which the parser takes for a variable's name.
	encodedTail = regexp.MustCompile(
		`^[A-Za-z0-9]+==\s*$|^[A-Za-z0-9]*([a-z][A-Za-z0-9]{11}|[A-Za-z0-9]{11}[a-z])[A-Za-z0-9]*=\s*$`)
)

// explainEnv replaces the parser's error, whose text quotes the line and so may hold a secret. The error has no type,
// and the parser keeps its line counter to itself, so the line's number has to be read from that text.
func explainEnv(f file, err error) error {
	if match := parserLine.FindStringSubmatch(err.Error()); match != nil {
		number, _ := strconv.Atoi(match[1])
		return f.at(number).inputError("this line cannot be read", "write NAME=VALUE, and "+quotingAdvice)
	}
	for line := range envLines(f.text, nil) {
		_, value, _ := strings.Cut(line.text, "=")
		_, err := substitute(value, func(string) (string, bool) { return "set", true })
		if err != nil && line.starts && !strings.HasPrefix(value, "'") {
			return f.at(line.number).inputError(line.name+": a ${...} in its value is malformed", quotingAdvice)
		}
	}
	return f.at(0).inputError("a ${...} is malformed, or needs a variable that is not set", quotingAdvice)
}

// envLine is a line of an env file, and the variable whose value it starts or continues.
type envLine struct {
	number     int
	name, text string
	starts     bool
}

// envLines yields the lines that are not comments. A line of a quoted value may look like the start of another
// variable, so it takes only the names that were parsed, or with nil those in capitals.
func envLines(text string, parsed map[string]string) iter.Seq[envLine] {
	return func(yield func(envLine) bool) {
		var line envLine
		for line.text = range strings.Lines(text) {
			line.number++
			line.starts = false
			if match := assignment.FindStringSubmatch(line.text); match != nil {
				_, known := parsed[match[1]]
				if known || parsed == nil && match[1] == strings.ToUpper(match[1]) {
					line.name = match[1]
					line.starts = true
				}
			}
			if !strings.HasPrefix(strings.TrimSpace(line.text), "#") && !yield(line) {
				return
			}
		}
	}
}

// noteUnset names a variable whose value has a $NAME that is not set. That NAME may well be the rest of a password.
func (im *importer) noteUnset(f file, line envLine, unset map[string]bool) {
	if len(unset) == 0 {
		return
	}
	for _, match := range mention.FindAllStringSubmatch(line.text, -1) {
		if unset[match[1]] {
			about := noteTarget{position: f.at(line.number), key: line.name}
			im.note(about, "its value has a $ that starts a variable which is not set, "+
				"so that part is left out, as Compose leaves it out; "+
				"set that variable, or put single quotes around the value to keep it as text")
			return
		}
	}
}

// parseRawEnv is parseEnv for a file whose values have neither quotes nor variables.
func (im *importer) parseRawEnv(f file, into variables, outer func(string) (variable, bool)) {
	if !im.charge(f.at(0), strings.Count(f.text, "="), 0) {
		return
	}
	for line := range strings.SplitSeq(f.text, "\n") {
		name, text, valued := strings.Cut(strings.TrimLeft(line, " \t"), "=")
		if inherited, ok := outer(name); ok && !valued {
			into[name] = inherited
		} else if valued && !strings.HasPrefix(name, "#") {
			into[name] = variable{im.mask(name, text, f.at(0)), f.at(0)}
		}
	}
}

// setEnv gives an app a variable, if belay lets it have that one.
func (im *importer) setEnv(about noteTarget, spec *model.Spec, name, text string) {
	if name == "PORT" {
		im.note(about, dropped+"belay sets PORT itself, to the port that it expects the app on")
		return
	}
	if !im.InlineSecrets && !im.placeholders.anyIn(text) &&
		(namedAsSecret(name, text) || urlPassword.MatchString(text)) {
		im.note(about, "it looks like a secret, and is written out as it was; "+
			"`belay secret set` and ${secret.NAME} would keep it out of manifests and plans")
	}
	value := im.withSecretRefs(about, text)
	// Services often share their variables, and each check is slow.
	if im.validEnv[[2]string{name, value}] {
		spec.Env[name] = value
		return
	}
	im.set(about, spec, func(s *model.Spec) { s.Env[name] = value })
	written, set := spec.Env[name]
	im.validEnv[[2]string{name, value}] = set && written == value
}
