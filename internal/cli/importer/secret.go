package importer

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/consts"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// Secret is one that must exist before the manifests are applied.
type Secret struct {
	Name string
	// From says where its value is, and is safe to print.
	From string
	// Value is nil if it is not on this machine.
	Value []byte
}

var urlPassword = regexp.MustCompile(`://[^:/@\s]*:([^/\s]+)@|(?i:(?:^|[;\s?&])(?:password|pwd)=([^;\s&]+))`)

// hide puts a placeholder in place of a variable's value, unless that is plainly no secret.
func (j *job) hide(name, text string, from place) string {
	// The project's name starts the name of every app.
	if j.InlineSecrets || name == consts.ComposeProjectName {
		return text
	}
	if j.marks.is(text) || !j.marks.in(text) && harmless(name, text) {
		return text
	}
	return j.marks.word(mark{name: name, value: j.marks.reveal(text), text: text, from: from})
}

// disclose puts back the values that an image's name, a path or a port is made of, unless they look like secrets.
func (j *job) disclose(text string) string {
	return j.marks.replace(text, func(m mark) string {
		if len(m.value) > longestOpened || strings.Contains(m.value, "://") || namedAsSecret(m.name, m.value) {
			return j.marks.word(m)
		}
		j.disclosed[m.value] = m.name
		return j.disclose(m.text)
	})
}

// echo finds where a message of compose-go's repeats a value, or a piece of one: in quotes, or at its end.
var echo = regexp.MustCompile(`(service )?("(?:[^"\\]|\\.)*")|((?i:invalid) [\w ]+: )([^"]+)$`)

// withoutValues takes variables' values out of a message of compose-go's, which may repeat those that were unmasked.
func (j *job) withoutValues(message string) string {
	values := slices.Sorted(maps.Keys(j.disclosed))
	for _, value := range values {
		// A shorter one is as likely to be a word of the message.
		if len(value) > 4 {
			message = strings.ReplaceAll(message, value, "${"+j.disclosed[value]+"}")
		}
	}
	message = replace(echo, message, func(groups []string) string {
		text, err := strconv.Unquote(groups[2])
		if err != nil {
			text = strings.Trim(groups[4], "'")
		}
		i := slices.IndexFunc(values, func(value string) bool {
			value, text := strings.ToLower(value), strings.ToLower(text)
			return strings.Contains(value, text) || strings.Contains(text, value)
		})
		if i < 0 || text == "" || groups[1] != "" {
			return groups[0]
		}
		return groups[3] + "${" + j.disclosed[values[i]] + "}"
	})
	return j.marks.describe(message)
}

// secret returns a reference to a secret, which is added unless it has been.
func (j *job) secret(wanted string, s Secret) string {
	wanted = j.prefix + cmp.Or(label(wanted, model.MaxAppName-len(j.prefix)), "secret")
	s.Name = unique(wanted, func(name string) bool {
		other, taken := j.secretByName[name]
		return taken && (string(other.Value) != string(s.Value) || s.Value == nil && other.From != s.From)
	})
	if _, added := j.secretByName[s.Name]; !added {
		j.secrets = append(j.secrets, s)
		j.secretByName[s.Name] = s
	}
	return model.SecretReference(s.Name)
}

func (j *job) secretOf(m mark) string {
	from := fmt.Sprintf("%s in %s", cmp.Or(m.within, m.name), m.from)
	return j.secret(m.name, Secret{From: yamldoc.Printable(from), Value: []byte(m.value)})
}

// template escapes a text for a manifest, and replaces its placeholders.
func (j *job) template(about subject, text string, secret func(mark) string) string {
	var out strings.Builder
	for plain, found := range j.marks.split(text) {
		out.WriteString(model.Escape(plain))
		switch {
		case found == nil:
		case strings.HasSuffix(plain, "$"):
			j.fail(about.refuse(about.key+": a $ just before a secret cannot be written in a manifest",
				"make it part of the secret, or pass --secrets inline"))
		case found.reference != "":
			out.WriteString(found.reference)
		default:
			out.WriteString(secret(*found))
		}
	}
	return out.String()
}

// private renders a value of env or files, in which a secret becomes ${secret.NAME}.
func (j *job) private(about subject, text string) string { return j.template(about, text, j.secretOf) }

// argument writes an item of a command, which can have no secret, since any user of a machine can see it.
func (j *job) argument(about subject, text string) string {
	return j.template(about, text, func(m mark) string {
		j.vars[m.name] = "secret"
		j.note(about, "a command cannot have a secret, so %s is left open; "+
			"apply with --var %s=VALUE, which plans will show, or have the program read it from env",
			cmp.Or(m.within, m.name), m.name)
		return "${var." + m.name + "}"
	})
}
