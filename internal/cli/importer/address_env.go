package importer

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	hostVariable = regexp.MustCompile(
		`(?i)^(.*?)(HOST|HOSTNAME|HOST_NAME|SERVER|ADDR|ADDRESS|ENDPOINT|HOSTS|SERVERS|URL|URI)$`)
	// These list the names under which an app is asked for, or name an image.
	notAnAddress = regexp.MustCompile(`(?i)ALLOWED|TRUSTED|VIRTUAL_HOST|VHOST|NO_PROXY|(^|_)IMAGE$`)
)

// withPort lists the variables that are known to take a port after the host, having no other place for one.
var withPort = []string{"WORDPRESS_DB_HOST", "JOOMLA_DB_HOST", "MATOMO_DATABASE_HOST", "ADMINER_DEFAULT_SERVER"}

// rewriteEnv rewrites the addresses in a service's variables.
func (s *service) rewriteEnv() {
	written := maps.Clone(s.env)
	for _, name := range slices.Sorted(maps.Keys(written)) {
		c := rewriter{service: s, about: s.aboutVariable(name)}
		text := s.env[name].text
		match := hostVariable.FindStringSubmatch(name)
		callee := c.callee(text)
		switch {
		case notAnAddress.MatchString(name):
		case callee == nil || match == nil:
			s.env[name] = variable{text: c.rewriteAddresses(text)}
			if match != nil {
				c.noteListed(s.env[name].text)
			}
		case !c.isSelf(callee):
			c.rewriteHostVariable(name, match[1], match[2], callee, written)
		}
	}
}

// noteListed names the services in a list of hosts, for which there is no telling where the ports go.
func (c rewriter) noteListed(text string) {
	for _, host := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(` ,;[]"'`, r) }) {
		if callee := c.callee(host); callee != nil && callee != c.service {
			c.p.note(c.about, "the host name %s does not resolve; write ${app.%s}, which is a host and a port",
				host, callee.Name)
		}
	}
}

// rewriteHostVariable rewrites a variable that holds only a host, such as DB_HOST, and the one that holds its port.
func (c rewriter) rewriteHostVariable(name, stem, kind string, callee *service, written variables) {
	port := "PORT"
	if kind != strings.ToUpper(kind) {
		port = "port"
	}
	candidates := []string{name + "_" + port, stem + port, stem + port + "_NUMBER", stem + "Port"}
	i := slices.IndexFunc(candidates, func(name string) bool {
		return name != "PORT" && portNumber(written[name].text) != 0
	})
	onlyHost := slices.Contains([]string{"HOST", "HOSTNAME", "HOST_NAME", "SERVER"}, strings.ToUpper(kind))
	switch {
	case i >= 0:
		to := c.addressOf(callee, portNumber(written[candidates[i]].text))
		c.env[name] = variable{text: to.host}
		c.env[candidates[i]] = variable{text: to.port}
	case slices.Contains(withPort, name):
		c.env[name] = variable{text: c.addressOf(callee, 0).both}
	case stem == "" || written[stem+port].text != "" || !onlyHost:
		c.env[name] = variable{text: c.addressOf(callee, 0).both}
		c.p.note(c.about, "it now has a port after the host, since belay chooses the port of %s; "+
			"check that the app takes that", callee.Name)
	default:
		to := c.addressOf(callee, 0)
		c.env[name] = variable{text: to.host}
		c.env[stem+port] = variable{text: to.port}
		if stem != "PG" { // Every client that reads PGHOST reads PGPORT.
			c.p.note(c.about, "%s was added, since belay chooses the port of %s; check that the app reads it",
				stem+port, callee.Name)
		}
	}
}
