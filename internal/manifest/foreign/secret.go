package foreign

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/manifest"
	"github.com/belay-run/belay/internal/model"
)

// Secret is one that must exist before the manifests are applied.
type Secret struct {
	Name string
	// From says where its value is, and is safe to print.
	From string
	// Value is nil if it is not on this machine.
	Value []byte
}

var (
	secretName  = regexp.MustCompile(`(?i)(PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|CREDENTIAL|(API|SECRET|ACCESS|PRIVATE)KEY|(^|_)(PASS|PW|KEY|SALT|PEPPER|DSN)|_PWD)S?(_(BASE|BASE64|HASH|\d+))?$`)
	publicName  = regexp.MustCompile(`(?i)PUBLIC_?KEY|(^|_)(ALLOW|ENABLE|DISABLE|USE|MAX|RANDOM)_`)
	yesOrNo     = regexp.MustCompile(`(?i)^(|true|false|yes|no|on|off|0|1)$`)
	urlPassword = regexp.MustCompile(`://[^:/@\s]*:([^/\s]+)@|(?i:(?:^|[;\s?&])(?:password|pwd)=([^;\s&]+))`)
)

// secretPart returns where the secret in a variable's value starts and ends, or nil if it seems to have none.
func secretPart(name, value string) []int {
	at := urlPassword.FindStringSubmatchIndex(value)
	named := secretName.MatchString(name) && !publicName.MatchString(name) && !yesOrNo.MatchString(value)
	switch {
	case at != nil && at[2] >= 0:
		return at[2:4]
	case at != nil:
		return at[4:6]
	case named:
		return []int{0, len(value)}
	}
	return nil
}

// hide puts a mark in place of what is secret in a variable's value.
func (j *job) hide(name, value string, from place) string {
	at := secretPart(name, value)
	if at == nil || j.InlineSecrets || j.marks.form.FindString(value[at[0]:at[1]]) == value[at[0]:at[1]] {
		return value
	}
	secret := mark{name: name, value: j.marks.reveal(value[at[0]:at[1]]), from: from}
	if at[1]-at[0] < len(value) {
		secret.name, secret.within = name+"_PASSWORD", name
	}
	return value[:at[0]] + j.marks.word(secret) + value[at[1]:]
}

// secret returns a reference to a secret, which is added unless it has been.
func (j *job) secret(wanted string, s Secret) string {
	wanted = j.prefix + cmp.Or(label(wanted, model.MaxAppName-len(j.prefix)), "secret")
	named := func(name string) int {
		return slices.IndexFunc(j.secrets, func(other Secret) bool { return other.Name == name })
	}
	s.Name = unique(wanted, func(name string) bool {
		i := named(name)
		return i >= 0 && (string(j.secrets[i].Value) != string(s.Value) || s.Value == nil && j.secrets[i].From != s.From)
	})
	if named(s.Name) < 0 {
		j.secrets = append(j.secrets, s)
	}
	return model.SecretReference(s.Name)
}

func (j *job) secretOf(m mark) string {
	from := fmt.Sprintf("%s in %s", m.name, m.from)
	if m.within != "" {
		from = fmt.Sprintf("the password of %s in %s", m.within, m.from)
	}
	return j.secret(m.name, Secret{From: manifest.Printable(from), Value: []byte(m.value)})
}

// template writes a text with marks as a manifest has it.
func (j *job) template(about subject, text string, secret func(mark) string) string {
	var out strings.Builder
	for plain, found := range j.marks.split(text) {
		out.WriteString(model.Escape(plain))
		switch {
		case found == nil:
		case strings.HasSuffix(plain, "$"):
			j.fail(about.refuse(about.key+": a $ just before a secret cannot be written in a manifest", "make it part of the secret, or pass --secrets inline"))
		case found.reference != "":
			out.WriteString(found.reference)
		default:
			out.WriteString(secret(*found))
		}
	}
	return out.String()
}

// private writes a value of env or files.
func (j *job) private(about subject, text string) string { return j.template(about, text, j.secretOf) }

// argument writes an item of a command, which can have no secret, since any user of a machine can see it.
func (j *job) argument(about subject, text string) string {
	return j.template(about, text, func(m mark) string {
		j.vars[m.name] = "secret"
		j.note(about, "a command cannot have a secret, so %[1]s is left open; apply with --var %[1]s=VALUE, which plans will show, or have the program read it from env", m.name)
		return "${var." + m.name + "}"
	})
}
