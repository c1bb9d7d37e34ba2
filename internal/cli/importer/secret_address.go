package importer

import (
	"regexp"
	"strconv"
	"strings"
)

// A value such as postgres://web:sesame@db:5432/shop cannot be one secret, since db:5432 has to be replaced. So a
// secret that names a service as its host is taken apart. The address comes out, and the rest stays in smaller secrets.

// longestOpened bounds the values that are searched for addresses, or unmasked.
const longestOpened = 4096

var (
	// addressPart matches a word, with a setting's name before it and the end of a scheme or a port after it.
	addressPart = regexp.MustCompile(
		`(?i)(\b(host|server|data source|port|password|pwd) ?= ?(?:tcp:)?)?([\w.+-]+)(://|[:,]\d{1,5}\b)?`)
	schemeForm = whole(`[a-z][a-z0-9+]{0,24}`)
	// databaseForm starts what follows the host in a database's URL.
	databaseForm = regexp.MustCompile(`^\)?/` + wordForm + `($|\?)`)
	// framing is what may be written out between an address and a password.
	framing = whole(`([@,;:?&()/ ]|` + wordForm + `:$|tcp\(|/(api|graphql|v?\d{1,2})\b|` +
		`(?i:user|user id|uid|username|database|dbname|initial catalog|schema|authSource)=` + wordForm + `\b|` +
		`[A-Za-z_]{1,24}=(?i:` + commonWords + `|\d{1,3})\b)*`)
)

// openAddresses splits each secret in a text that names a service, so that the address can be rewritten.
func (p *project) openAddresses(text string) string {
	var out strings.Builder
	for plain, found := range p.marks.split(text) {
		out.WriteString(plain)
		switch {
		case found == nil:
		case found.reference == "" && strings.HasPrefix(found.value, "/") && len(found.value) > 1 &&
			strings.Contains(plain, "://"):
			// As in http://api:8000${PREFIX}, where the slash shows the end of the address.
			out.WriteString("/" + p.marks.word(found.part("PATH", "what follows the first /", found.value[1:])))
		default:
			out.WriteString(p.open(*found))
		}
	}
	return out.String()
}

// part is a secret that is only some of this one.
func (m mark) part(suffix, what, value string) mark {
	return mark{name: m.name + "_" + suffix, value: value, from: m.from, within: what + " of " + m.name}
}

func (p *project) open(m mark) string {
	word := p.marks.word(m)
	if m.reference != "" || m.within != "" || len(m.value) > longestOpened {
		return word
	}
	if p.opened[word] == "" {
		text, addressed := p.takeApart(m)
		if !addressed {
			text = word
		}
		p.opened[word] = text
	}
	return p.opened[word]
}

// takeApart writes out a secret's schemes, hosts and ports, and reports whether it is an address at all.
func (p *project) takeApart(m mark) (_ string, addressed bool) {
	text := p.hidePasswords(m, p.openAddresses(m.text))
	var out strings.Builder
	var hosts, hidden, done int
	between := func(stretch string) {
		rest := stretch
		if !strings.HasPrefix(text, "http") && !strings.HasPrefix(text, "ws") && hosts > 0 {
			rest = databaseForm.ReplaceAllString(stretch, "")
		}
		if core := strings.Trim(stretch, "@,;:?&/ "); !framing(rest) {
			hidden++
			before, after, _ := strings.Cut(stretch, core)
			what := "hidden part " + strconv.Itoa(hidden)
			stretch = before + p.marks.word(m.part("PART"+strconv.Itoa(hidden), what, p.marks.reveal(core))) + after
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
	setting, word, end := strings.ToLower(group(2)), group(3), group(4)
	before, after := text[:at[0]], text[at[1]:]
	inURL := strings.HasSuffix(before, "//") || strings.HasSuffix(before, "@") && strings.Contains(before, "://")
	switch {
	case end == "://" && schemeForm(word), p.marks.is(word), setting == "port" && portNumber(word) != 0:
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

// hidePasswords puts a mark in place of each password in a URL or a connection string.
func (j *job) hidePasswords(m mark, text string) string {
	return replace(urlPassword, text, func(groups []string) string {
		password := groups[1] + groups[2]
		if j.marks.is(password) {
			return groups[0]
		}
		at := strings.LastIndex(groups[0], password)
		hidden := j.marks.word(m.part("PASSWORD", "the password", j.marks.reveal(password)))
		return groups[0][:at] + hidden + groups[0][at+len(password):]
	})
}
