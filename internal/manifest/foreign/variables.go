package foreign

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"github.com/belay-run/belay/internal/model"
)

// variable is a value from outside the imported file. What is secret in its text is hidden behind a mark.
type variable struct {
	text string
	from place
}

type variables map[string]variable

func (vs variables) lookUp(name string) (string, bool) {
	v, ok := vs[name]
	return v.text, ok
}

var fromShell = place{file: "your shell"}

func (j *job) shell() variables {
	all := variables{}
	for _, pair := range j.Environ {
		if name, value, ok := strings.Cut(pair, "="); ok {
			all[name] = variable{j.hide(name, value, fromShell), fromShell}
		}
	}
	return all
}

var envLine = regexp.MustCompile(`line (\d+): ([a-z ]*[a-z])`)

// parseEnv adds a file's variables to into. Its own ${NAME}s are looked up in outer first.
func (j *job) parseEnv(f file, into, outer variables) error {
	parsed := map[string]string{}
	lookUp := func(name string) (string, bool) {
		v, ok := outer[name]
		if text, own := parsed[name]; !ok && own {
			v, ok = variable{text: j.hide(name, text, f.at(0))}, true
		} else if !ok {
			v, ok = into[name]
		}
		if len(v.text) > model.MaxArgBytes {
			j.fail(f.at(0).refuse(model.Quote(name)+" is over the limit of "+model.FormatSize(model.MaxArgBytes), "keep so long a value in a file"))
		}
		if !j.spend(f.at(0), 1, len(v.text)) {
			return "", true
		}
		return v.text, ok
	}
	err := j.listening(f.at(0), func() error {
		return dotenv.ParseWithFormat(strings.NewReader(f.text+"\n"), f.name, parsed, lookUp, dotenv.DotEnv)
	})
	if err != nil {
		// The parser's own words quote the line, which may hold a secret.
		line, cause := 0, "a ${...} is malformed, or needs a variable that is not set"
		if match := envLine.FindStringSubmatch(err.Error()); match != nil {
			line, _ = strconv.Atoi(match[1])
			cause = "this line cannot be read"
		}
		return f.at(line).refuse(cause, "write NAME=VALUE, and put single quotes around a value that has a quote or a $")
	}
	for name, text := range parsed {
		into[name] = variable{j.hide(name, text, f.at(0)), f.at(0)}
	}
	return j.failure
}

// parseRawEnv is parseEnv for a file whose values have neither quotes nor variables.
func (j *job) parseRawEnv(f file, into, outer variables) {
	for line := range strings.SplitSeq(f.text, "\n") {
		name, text, valued := strings.Cut(strings.TrimLeft(line, " \t"), "=")
		if inherited, ok := outer[name]; ok && !valued {
			into[name] = inherited
		} else if valued && !strings.HasPrefix(name, "#") {
			into[name] = variable{j.hide(name, text, f.at(0)), f.at(0)}
		}
	}
}

// setEnv gives an app a variable, if belay lets it have that one.
func (j *job) setEnv(about subject, spec *model.Spec, name, text string) {
	if name == "PORT" {
		j.note(about, dropped+"belay sets PORT itself, to the port that it expects the app on")
		return
	}
	if !j.InlineSecrets && !j.marks.in(text) && secretPart(name, text) != nil {
		j.note(about, "it looks like a secret, and is written out as it was; `belay secret set` and ${secret.NAME} would keep it out of manifests and plans")
	}
	value := j.private(about, text)
	j.set(about, spec, func(s *model.Spec) { s.Env[name] = value })
}
