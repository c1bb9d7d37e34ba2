package importer

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

// belay has no DNS names for apps, and a reference has a port of belay's choosing. So wherever a text names another
// service as a host, both the host and its port have to be replaced. A name that is not plainly a host stays: the
// service postgres is often also a user and a database.

// address is how a caller reaches one port of a service, in placeholders.
type address struct{ host, port, both string }

// rewriter replaces the addresses of other services in one of a service's texts.
type rewriter struct {
	*service
	about noteTarget
	// inHealthCheck says that the text is a health check. That must not go through the proxy, which knows only ready
	// instances.
	inHealthCheck bool
}

func (c rewriter) callee(host string) *service {
	callee := cmp.Or(c.links[host], c.p.hosts[host], c.p.hosts[strings.ToLower(host)])
	if callee != nil && !callee.isOneShot() {
		return callee
	}
	return nil
}

// addressOf returns the address of a callee's port, or with 0 of its likeliest one.
func (c rewriter) addressOf(callee *service, port int32) address {
	if !c.calls[callee] && callee != c.service {
		callee.callers = append(callee.callers, c.service)
	}
	c.calls[callee] = true
	port = cmp.Or(port, callee.imagePort, callee.Spec.Image.Port, callee.ownPort())
	if port == 0 {
		c.p.note(c.about, "the port of %[1]s is not known; unless its image exposes just one, give %[1]s a port",
			callee.Name)
	}
	to := model.Reference{App: callee.Name, Port: callee.port(port)}
	word := func(suffix string) string {
		return c.p.placeholders.reference("${" + model.AppPrefix + to.App + suffix + "}")
	}
	if to.Port != "" {
		number := c.p.placeholders.reference(to.Text())
		return address{word(".host"), number, word(".host") + ":" + number}
	}
	return address{word(".host"), word(".port"), word("")}
}

// isSelf reports whether the callee is the caller, which may well mean an address to listen on.
func (c rewriter) isSelf(callee *service) bool {
	if callee == c.service && !c.inHealthCheck {
		c.p.note(c.about, "it names its own service, which belay does not resolve; "+
			"write 0.0.0.0 to listen on, localhost to call itself, or ${app.%s} to tell others", c.Name)
	}
	return callee == c.service
}

// ownName is what stands for a service's own name in its texts.
func (c rewriter) ownName(written string) string {
	if c.inHealthCheck {
		return "localhost"
	}
	return written
}

// replace calls with for each match, whose groups it gets.
func replace(pattern *regexp.Regexp, text string, with func(groups []string) string) string {
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		return with(pattern.FindStringSubmatch(match))
	})
}

// authority matches all that could be a host, so that none is found in the middle of a word, a path or a password.
// Its groups are: all that precedes the host, the scheme, the user, the host, the port, and a suffix that shows that
// the match is no address.
var authority = regexp.MustCompile(
	`((?:([A-Za-z][\w+.-]*)://|\B//)?((?:[^\s\x00/@,;'"=]*@)*)|[/$])([\w.-]+)(?::(\d+)\b)?([:.-]\w)?`)

// rewriteAddresses rewrites the URLs, the pairs such as db:5432, and the connection strings in a text.
func (c rewriter) rewriteAddresses(text string) string {
	text = replace(authority, text, func(groups []string) string {
		lead, host := groups[1], groups[4]
		port := portNumber(groups[5])
		scheme, _, _ := strings.Cut(strings.ToLower(groups[2]), "+")
		callee := c.callee(host)
		// A small number is likelier to be a version, as in postgres:17.
		const lowestPort = 21
		insideWord := lead == "/" || lead == "$" || groups[6] != ""
		switch {
		case callee == nil, insideWord, scheme == "" && port < lowestPort, scheme == "file", scheme == "unix":
			return groups[0]
		case scheme == "http" && (callee != c.service || !c.inHealthCheck):
			callee.http[cmp.Or(port, defaultPorts[scheme])] = true
		case c.isSelf(callee):
			return lead + c.ownName(host) + groups[0][len(lead)+len(host):]
		}
		return lead + c.addressOf(callee, cmp.Or(port, defaultPorts[scheme])).both
	})
	return c.rewriteConnectionString(text)
}

var (
	hostSetting = regexp.MustCompile(
		`(?i)((?:^|[;:\s\x00"'])(host|server|data source) ?= ?(?:tcp:)?)([\w.-]+)(?:,(\d+))?($|[;\s\x00"'])`)
	portSetting = regexp.MustCompile(`(?i)((?:^|[;\s])port ?= ?)(\d+)`)
)

// rewriteConnectionString rewrites a connection string, such as "Host=db;Port=5432" or "host=db user=web".
func (c rewriter) rewriteConnectionString(text string) string {
	at := hostSetting.FindStringSubmatchIndex(text)
	if at == nil {
		return text
	}
	groups := hostSetting.FindStringSubmatch(text)
	before, after := text[:at[3]], text[at[10]:]
	callee := c.callee(groups[3])
	switch port := portSetting.FindStringSubmatch(text); {
	case callee == nil:
		return text
	case c.isSelf(callee):
		return before + c.ownName(groups[3]) + text[at[7]:]
	case groups[4] != "" || callee.hasPort(defaultPorts["mssql"]):
		to := c.addressOf(callee, portNumber(groups[4]))
		return before + to.host + "," + to.port + after
	case port != nil:
		to := c.addressOf(callee, portNumber(port[2]))
		return strings.Replace(before+to.host+after, port[0], port[1]+to.port, 1)
	case strings.Contains(text, ";") && groups[5] != " ":
		to := c.addressOf(callee, 0)
		return before + to.host + ";port=" + to.port + after
	default:
		to := c.addressOf(callee, 0)
		return before + to.host + " port=" + to.port + after
	}
}
