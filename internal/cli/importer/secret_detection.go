package importer

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A value from an env file or the shell is a secret unless this file shows that it is not. No list of names could
// catch SLACK_URL or LICENSE, so a name alone can only count against a value.

var (
	secretName = regexp.MustCompile(
		`(?i)(PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|CREDENTIAL|HOOK(_URL)?|(API|SECRET|ACCESS|PRIVATE)KEY|` +
			`(^|_)(PASS|PW|KEY|SALT|PEPPER|DSN|PIN|PASSCODE|OTP|CVV|CVC|` +
			`(ACCESS|AUTH|VAULT|UNLOCK|INVITE|RECOVERY|SECURITY)_CODE)|_PWD)S?(_(BASE|BASE64|HASH|\d+))?$`)
	publicName = regexp.MustCompile(`(?i)PUBLIC_?KEY|(^|_)(ALLOW|ENABLE|DISABLE|USE|MAX|RANDOM)_`)
	yesOrNo    = regexp.MustCompile(`(?i)^(|true|false|yes|no|on|off|0|1)$`)
)

// namedAsSecret reports whether a variable's name says that its value is a secret.
func namedAsSecret(name, value string) bool {
	return !yesOrNo.MatchString(value) && secretName.MatchString(name) && !publicName.MatchString(name)
}

// Parts of the patterns below.
const (
	quantityForm = `-?\d{1,5}(\.\d{1,3})?((?i:ms|[smhd]|[kmgt]i?b?)|%)?`
	versionForm  = `v?\d{1,4}(\.\d{1,4}){0,3}(-(alpha|beta|rc|alpine|slim|bookworm|trixie)[\d.]{0,5}){0,2}`
	wordForm     = `[A-Za-z][a-z]{0,15}([_-][a-z]{1,16}){0,2}`
	localForm    = `(https?://)?(localhost|\d{1,3}(\.\d{1,3}){3})(:\d{1,5})?/?|:\d{1,5}`
	domainForm   = `(https?://)?(\*?\.)?` + wordForm + `(\.` + wordForm + `)*(:\d{1,5})?/?`
	commonWords  = `true|false|yes|no|on|off|none|null|auto|default|always|never|enabled?|disabled?|require|prefer|` +
		`prod|production|staging|dev|development|test|testing|local|latest|stable|` +
		`trace|debug|verbose|info|notice|warn|warning|error|critical|fatal|json|text|stdout|stderr|` +
		`https?|tcp|smtp|tls|utc|utf-?8|utf8mb4|postgres|postgresql|pgsql|mysql|sqlite3?|redis|single-node`
)

// whole returns a test of whether all of a text matches. The patterns are large, so each is compiled at its
// first use.
func whole(form string) func(text string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + form + `)$`) })
	return func(text string) bool { return compiled().MatchString(text) }
}

// plainValue matches the values that are no secret under any name.
var plainValue = whole(`|\*|(?i:` + commonWords + `)|` + quantityForm + `|` + versionForm + `|` + localForm +
	`|([a-z]{2}[_-][A-Z]{2}|C)(\.(UTF-8|utf8))?` +
	`|(Africa|America|Asia|Atlantic|Australia|Etc|Europe|Pacific)/[A-Z][A-Za-z_]{1,20}`)

// plainKind is a pattern that a password could match too. Such a value is safe only if its name matches as well.
type plainKind struct {
	name  *regexp.Regexp
	value func(string) bool
}

var plainKinds = []plainKind{
	{
		regexp.MustCompile(
			`(?i)(^|_|^PG)(USER|USERNAME|DB|DATABASE|NAME|SCHEMA|ENV|ENVIRONMENT|STAGE|MODE|LEVEL|DRIVER|ADAPTER|` +
				`ENGINE|CONNECTION|BACKEND|PROVIDER|TYPE|FORMAT|QUEUES?|LANG|LANGUAGE|LOCALE|MODULE)$`),
		whole(wordForm + `([.,]` + wordForm + `)*`),
	},
	{regexp.MustCompile(`(?i)REGION$`), whole(`[a-z]{2,12}(-[a-z]{2,12}){0,2}-?\d?`)},
	{
		regexp.MustCompile(`(?i)(HOST|HOSTNAME|DOMAIN|ORIGIN|SERVER|URL)S?$`),
		whole(`(` + domainForm + `|` + localForm + `)([, ](` + domainForm + `|` + localForm + `))*`),
	},
	{
		regexp.MustCompile(`(?i)(DIR|DIRECTORY|FOLDER|FILE|PATH|ROOT|HOME|^PWD|^PGDATA)$`),
		whole(`\.{0,2}(/\.?` + wordForm + `\d{0,2}(\.[a-z]{1,6})?)+/?`),
	},
}

// flagForm is a program's flag, with its value if that is joined to it.
var flagForm = regexp.MustCompile(`^(?:-[A-Za-z]|-Xm[sx]\d{1,5}[KkMmGg]|--([a-z][a-z-]{1,30})(?:=(.*))?)$`)

// harmless reports whether a variable's value is plainly no secret.
func harmless(name, value string) bool {
	const longest = 512
	switch {
	case len(value) > longest || namedAsSecret(name, value):
		return false
	case plainValue(value) || plainFlags(value):
		return true
	}
	return slices.ContainsFunc(plainKinds, func(kind plainKind) bool {
		return kind.name.MatchString(name) && kind.value(value)
	})
}

// plainFlags reports whether a value is only flags with safe values, as in "--workers 4 --log-level=info".
func plainFlags(value string) bool {
	for word := range strings.FieldsSeq(value) {
		if match := flagForm.FindStringSubmatch(word); match != nil {
			if secretName.MatchString(strings.ReplaceAll(match[1], "-", "_")) {
				return false
			}
			word = match[2]
		}
		if !plainValue(word) {
			return false
		}
	}
	return strings.HasPrefix(value, "-")
}
