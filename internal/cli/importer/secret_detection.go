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
	quantityPattern = `-?\d{1,5}(\.\d{1,3})?((?i:ms|[smhd]|[kmgt]i?b?)|%)?`
	versionPattern  = `v?\d{1,4}(\.\d{1,4}){0,3}(-(alpha|beta|rc|alpine|slim|bookworm|trixie)[\d.]{0,5}){0,2}`
	wordPattern     = `[A-Za-z][a-z]{0,15}([_-][a-z]{1,16}){0,2}`
	localPattern    = `(https?://)?(localhost|\d{1,3}(\.\d{1,3}){3})(:\d{1,5})?/?|:\d{1,5}`
	domainPattern   = `(https?://)?(\*?\.)?` + wordPattern + `(\.` + wordPattern + `)*(:\d{1,5})?/?`
	commonWords     = `true|false|yes|no|on|off|none|null|auto|default|always|never|enabled?|disabled?|` +
		`require|prefer|prod|production|staging|dev|development|test|testing|local|latest|stable|` +
		`trace|debug|verbose|info|notice|warn|warning|error|critical|fatal|json|text|stdout|stderr|` +
		`https?|tcp|smtp|tls|utc|utf-?8|utf8mb4|postgres|postgresql|pgsql|mysql|sqlite3?|redis|single-node`
)

// fullMatcher returns a test of whether all of a text matches. The patterns are large, so each is compiled at its
// first use.
func fullMatcher(pattern string) func(text string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) })
	return func(text string) bool { return compiled().MatchString(text) }
}

// isSafeValue matches the values that are no secret under any name.
var isSafeValue = fullMatcher(`|\*|(?i:` + commonWords + `)|` + quantityPattern + `|` + versionPattern + `|` +
	localPattern +
	`|([a-z]{2}[_-][A-Z]{2}|C)(\.(UTF-8|utf8))?` +
	`|(Africa|America|Asia|Atlantic|Australia|Etc|Europe|Pacific)/[A-Z][A-Za-z_]{1,20}`)

// safePair is a pattern that a password could match too. Such a value is safe only if its name matches as well.
type safePair struct {
	name  *regexp.Regexp
	value func(string) bool
}

var safePairs = []safePair{
	{
		regexp.MustCompile(
			`(?i)(^|_|^PG)(USER|USERNAME|DB|DATABASE|NAME|SCHEMA|ENV|ENVIRONMENT|STAGE|MODE|LEVEL|DRIVER|ADAPTER|` +
				`ENGINE|CONNECTION|BACKEND|PROVIDER|TYPE|FORMAT|QUEUES?|LANG|LANGUAGE|LOCALE|MODULE)$`),
		fullMatcher(wordPattern + `([.,]` + wordPattern + `)*`),
	},
	{regexp.MustCompile(`(?i)REGION$`), fullMatcher(`[a-z]{2,12}(-[a-z]{2,12}){0,2}-?\d?`)},
	{
		regexp.MustCompile(`(?i)(HOST|HOSTNAME|DOMAIN|ORIGIN|SERVER|URL)S?$`),
		fullMatcher(`(` + domainPattern + `|` + localPattern + `)([, ](` + domainPattern + `|` + localPattern + `))*`),
	},
	{
		regexp.MustCompile(`(?i)(DIR|DIRECTORY|FOLDER|FILE|PATH|ROOT|HOME|^PWD|^PGDATA)$`),
		fullMatcher(`\.{0,2}(/\.?` + wordPattern + `\d{0,2}(\.[a-z]{1,6})?)+/?`),
	},
}

// flagPattern is a program's flag, with its value if that is joined to it.
var flagPattern = regexp.MustCompile(`^(?:-[A-Za-z]|-Xm[sx]\d{1,5}[KkMmGg]|--([a-z][a-z-]{1,30})(?:=(.*))?)$`)

// isNonSecret reports whether a variable's value is plainly no secret.
func isNonSecret(name, value string) bool {
	const maxLength = 512
	switch {
	case len(value) > maxLength || namedAsSecret(name, value):
		return false
	case isSafeValue(value) || isSafeFlags(value):
		return true
	}
	return slices.ContainsFunc(safePairs, func(kind safePair) bool {
		return kind.name.MatchString(name) && kind.value(value)
	})
}

// isSafeFlags reports whether a value is only flags with safe values, as in "--workers 4 --log-level=info".
func isSafeFlags(value string) bool {
	for word := range strings.FieldsSeq(value) {
		if match := flagPattern.FindStringSubmatch(word); match != nil {
			if secretName.MatchString(strings.ReplaceAll(match[1], "-", "_")) {
				return false
			}
			word = match[2]
		}
		if !isSafeValue(word) {
			return false
		}
	}
	return strings.HasPrefix(value, "-")
}
