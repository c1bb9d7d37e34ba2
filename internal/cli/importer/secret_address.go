package importer

import (
	"regexp"
	"strconv"
	"strings"
)

// A value such as postgres://web:sesame@db:5432/shop cannot be one secret, since db:5432 has to be replaced. So a
// secret that names a service as its host is taken apart. The address comes out, and the rest stays in smaller secrets.

// maxSearchedBytes bounds the values that are searched for addresses, or unmasked.
const maxSearchedBytes = 4096

var (
	// addressPart matches a word, with a setting's name before it and the end of a scheme or a port after it.
	addressPart = regexp.MustCompile(
		`(?i)(\b(host|server|data source|port|password|pwd) ?= ?(?:tcp:)?)?([\w.+-]+)(://|[:,]\d{1,5}\b)?`)
	isScheme = fullMatcher(`[a-z][a-z0-9+]{0,24}`)
	// databasePattern starts what follows the host in a database's URL.
	databasePattern = regexp.MustCompile(`^\)?/` + wordPattern + `($|\?)`)
	// isSafeFiller is what may be written out between an address and a password.
	isSafeFiller = fullMatcher(`([@,;:?&()/ ]|` + wordPattern + `:$|tcp\(|/(api|graphql|v?\d{1,2})\b|` +
		`(?i:user|user id|uid|username|database|dbname|initial catalog|schema|authSource)=` + wordPattern + `\b|` +
		`[A-Za-z_]{1,24}=(?i:` + commonWords + `|\d{1,3})\b)*`)
)

// exposeAddresses splits each secret in a text that names a service, so that the address can be rewritten.
func (p *project) exposeAddresses(text string) string {
	var out strings.Builder
	for plain, found := range p.placeholders.split(text) {
		out.WriteString(plain)
		switch {
		case found == nil:
		case found.reference == "" && strings.HasPrefix(found.value, "/") && len(found.value) > 1 &&
			strings.Contains(plain, "://"):
			// As in http://api:8000${PREFIX}, where the slash shows the end of the address.
			out.WriteString("/" + p.placeholders.token(found.part("PATH", "what follows the first /", found.value[1:])))
		default:
			out.WriteString(p.exposeAddress(*found))
		}
	}
	return out.String()
}

// part is a secret that is only some of this one.
func (m placeholder) part(suffix, what, value string) placeholder {
	return placeholder{name: m.name + "_" + suffix, value: value, from: m.from, within: what + " of " + m.name}
}

func (p *project) exposeAddress(m placeholder) string {
	word := p.placeholders.token(m)
	if m.reference != "" || m.within != "" || len(m.value) > maxSearchedBytes {
		return word
	}
	if p.exposed[word] == "" {
		text, addressed := p.splitSecret(m)
		if !addressed {
			text = word
		}
		p.exposed[word] = text
	}
	return p.exposed[word]
}

// splitSecret writes out a secret's schemes, hosts and ports, and reports whether it is an address at all.
func (p *project) splitSecret(m placeholder) (_ string, addressed bool) {
	text := p.maskPasswords(m, p.exposeAddresses(m.text))
	var out strings.Builder
	var hosts, hidden, done int
	between := func(stretch string) {
		rest := stretch
		if !strings.HasPrefix(text, "http") && !strings.HasPrefix(text, "ws") && hosts > 0 {
			rest = databasePattern.ReplaceAllString(stretch, "")
		}
		if core := strings.Trim(stretch, "@,;:?&/ "); !isSafeFiller(rest) {
			hidden++
			before, after, _ := strings.Cut(stretch, core)
			what := "hidden part " + strconv.Itoa(hidden)
			stretch = before + p.placeholders.token(m.part("PART"+strconv.Itoa(hidden),
				what, p.placeholders.reveal(core))) + after
		}
		out.WriteString(stretch)
	}
	for _, at := range addressPart.FindAllStringSubmatchIndex(text, -1) {
		kind := p.classify(text, at)
		if kind == otherWord {
			continue
		}
		between(text[done:at[0]])
		out.WriteString(text[at[0]:at[1]])
		done = at[1]
		if kind != fixedWord {
			hosts++
		}
		addressed = addressed || kind == certainHost
	}
	between(text[done:])
	onlyHosts := hosts > 0 && hidden == 0 && !namedAsSecret(m.name, m.value)
	return out.String(), addressed || onlyHosts
}

// wordKind says what a word of an address is.
type wordKind int

const (
	otherWord wordKind = iota
	// fixedWord is a scheme, a port or a secret, which stays as it is.
	fixedWord
	likelyHost
	certainHost
)

// classify judges a match of addressPart.
func (p *project) classify(text string, at []int) wordKind {
	group := func(n int) string { return text[max(at[2*n], 0):max(at[2*n+1], 0)] }
	setting := strings.ToLower(group(2))
	word := group(3)
	end := group(4)
	before, after := text[:at[0]], text[at[1]:]
	inURL := strings.HasSuffix(before, "//") || strings.HasSuffix(before, "@") && strings.Contains(before, "://")
	switch {
	case end == "://" && isScheme(word), p.placeholders.isToken(word), setting == "port" && portNumber(word) != 0:
		return fixedWord
	case end == "://" || !p.isHost(word) || strings.IndexAny(after, ":@=") == 0:
		return otherWord
	case setting != "" || inURL:
		return certainHost
	case before != "" && !strings.ContainsAny(before[len(before)-1:], `@(,; "'[=`):
		return otherWord
	case end != "":
		return certainHost
	default:
		return likelyHost
	}
}

func (p *project) isHost(word string) bool {
	return p.hosts[word] != nil || p.hosts[strings.ToLower(word)] != nil || p.linked[word]
}

// maskPasswords puts a placeholder in place of each password in a URL or a connection string.
func (im *importer) maskPasswords(m placeholder, text string) string {
	return replace(urlPassword, text, func(groups []string) string {
		password := groups[1] + groups[2]
		if im.placeholders.isToken(password) {
			return groups[0]
		}
		at := strings.LastIndex(groups[0], password)
		hidden := im.placeholders.token(m.part("PASSWORD", "the password", im.placeholders.reveal(password)))
		return groups[0][:at] + hidden + groups[0][at+len(password):]
	})
}
