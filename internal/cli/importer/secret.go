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

// mask puts a placeholder in place of a variable's value, unless that is plainly no secret.
func (im *importer) mask(name, text string, from position) string {
	// The project's name starts the name of every app.
	if im.InlineSecrets || name == consts.ComposeProjectName {
		return text
	}
	if im.placeholders.isToken(text) || !im.placeholders.anyIn(text) && isNonSecret(name, text) {
		return text
	}
	return im.placeholders.token(placeholder{name: name, value: im.placeholders.reveal(text), text: text, from: from})
}

// unmask puts back the values that an image's name, a path or a port is made of, unless they look like secrets.
func (im *importer) unmask(text string) string {
	return im.placeholders.replace(text, func(m placeholder) string {
		if len(m.value) > maxSearchedBytes || strings.Contains(m.value, "://") || namedAsSecret(m.name, m.value) {
			return im.placeholders.token(m)
		}
		im.unmasked[m.value] = m.name
		return im.unmask(m.text)
	})
}

// echoedValue finds where a message of compose-go's repeats a value, or a piece of one: in quotes, or at its end.
var echoedValue = regexp.MustCompile(`(service )?("(?:[^"\\]|\\.)*")|((?i:invalid) [\w ]+: )([^"]+)$`)

// redactValues takes variables' values out of a message of compose-go's, which may repeat those that were unmasked.
func (im *importer) redactValues(message string) string {
	values := slices.Sorted(maps.Keys(im.unmasked))
	for _, value := range values {
		// A shorter one is as likely to be a word of the message.
		if len(value) > 4 {
			message = strings.ReplaceAll(message, value, "${"+im.unmasked[value]+"}")
		}
	}
	message = replace(echoedValue, message, func(groups []string) string {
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
		return groups[3] + "${" + im.unmasked[values[i]] + "}"
	})
	return im.placeholders.redact(message)
}

// secret returns a reference to a secret, which is added unless it has been.
func (im *importer) secret(wanted string, s Secret) string {
	wanted = im.prefix + cmp.Or(toLabel(wanted, model.MaxAppName-len(im.prefix)), "secret")
	s.Name = unique(wanted, func(name string) bool {
		other, taken := im.secretByName[name]
		return taken && (string(other.Value) != string(s.Value) || s.Value == nil && other.From != s.From)
	})
	if _, added := im.secretByName[s.Name]; !added {
		im.secrets = append(im.secrets, s)
		im.secretByName[s.Name] = s
	}
	return model.SecretReference(s.Name)
}

func (im *importer) secretOf(m placeholder) string {
	from := fmt.Sprintf("%s in %s", cmp.Or(m.within, m.name), m.from)
	return im.secret(m.name, Secret{From: yamldoc.Printable(from), Value: []byte(m.value)})
}

// render escapes a text for a manifest, and replaces its placeholders.
func (im *importer) render(about noteTarget, text string, secret func(placeholder) string) string {
	var out strings.Builder
	for plain, found := range im.placeholders.split(text) {
		out.WriteString(model.Escape(plain))
		switch {
		case found == nil:
		case strings.HasSuffix(plain, "$"):
			im.fail(about.inputError(about.key+": a $ just before a secret cannot be written in a manifest",
				"make it part of the secret, or pass --secrets inline"))
		case found.reference != "":
			out.WriteString(found.reference)
		default:
			out.WriteString(secret(*found))
		}
	}
	return out.String()
}

// withSecretRefs renders a value of env or files, in which a secret becomes ${secret.NAME}.
func (im *importer) withSecretRefs(about noteTarget, text string) string {
	return im.render(about, text, im.secretOf)
}

// commandArg writes an item of a command, which can have no secret, since any user of a machine can see it.
func (im *importer) commandArg(about noteTarget, text string) string {
	return im.render(about, text, func(m placeholder) string {
		im.vars[m.name] = "secret"
		im.note(about, "a command cannot have a secret, so %s is left open; "+
			"apply with --var %s=VALUE, which plans will show, or have the program read it from env",
			cmp.Or(m.within, m.name), m.name)
		return "${var." + m.name + "}"
	})
}
