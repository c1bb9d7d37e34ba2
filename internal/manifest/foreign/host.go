package foreign

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/model"
)

// belay has no DNS names for apps, and a reference has a port of belay's choosing. So wherever a text names another
// service as a host, both the host and its port have to be replaced. A name that is not plainly a host stays: the
// service postgres is often also a user and a database.

// address is how a caller reaches one port of a service, in marks.
type address struct{ host, port, both string }

// caller rewrites one of a service's texts.
type caller struct {
	*service
	about subject
	// checking says that the text is a health check. That must not go through the proxy, which knows only ready instances.
	checking bool
}

func (c caller) callee(host string) *service {
	if callee := cmp.Or(c.links[host], c.p.hosts[host], c.p.hosts[strings.ToLower(host)]); callee != nil && !callee.ends() {
		return callee
	}
	return nil
}

// reach returns the address of a callee's port, or with 0 of its likeliest one.
func (c caller) reach(callee *service, port int32) address {
	c.calls[callee] = true
	port = cmp.Or(port, callee.usualPort(), callee.Spec.Image.Port, callee.ownPort())
	if port == 0 {
		c.p.note(c.about, "the port of %[1]s is not known; unless its image exposes just one, give %[1]s a port", callee.Name)
	}
	to := model.Reference{App: callee.Name, Port: callee.port(port)}
	word := func(suffix string) string { return c.p.marks.reference("${" + model.AppPrefix + to.App + suffix + "}") }
	if to.Port != "" {
		number := c.p.marks.reference(to.Text())
		return address{word(".host"), number, word(".host") + ":" + number}
	}
	return address{word(".host"), word(".port"), word("")}
}

// self reports whether the callee is the caller, which may well mean an address to listen on.
func (c caller) self(callee *service) bool {
	if callee == c.service && !c.checking {
		c.p.note(c.about, "it names its own service, which belay does not resolve; write 0.0.0.0 to listen on, localhost to call itself, or ${app.%s} to tell others", c.Name)
	}
	return callee == c.service
}

// ownName is what stands for a service's own name in its texts.
func (c caller) ownName(written string) string {
	if c.checking {
		return "localhost"
	}
	return written
}

// replace calls with for each match, whose groups it gets.
func replace(form *regexp.Regexp, text string, with func(groups []string) string) string {
	return form.ReplaceAllStringFunc(text, func(match string) string { return with(form.FindStringSubmatch(match)) })
}

// authority matches all that could be a host, so that none is found in the middle of a word, a path or a password.
// Its groups are all that leads up to the host, the scheme, the user, the host, the port, and what shows that it is none.
var authority = regexp.MustCompile(`((?:([A-Za-z][\w+.-]*)://|\B//)?((?:[^\s\x00/@,;'"=]*@)*)|[/$])([\w.-]+)(?::(\d+)\b)?([:.-]\w)?`)

// connect rewrites the URLs, the pairs such as db:5432, and the connection strings in a text.
func (c caller) connect(text string) string {
	text = replace(authority, text, func(groups []string) string {
		lead, host, port := groups[1], groups[4], portNumber(groups[5])
		scheme, _, _ := strings.Cut(strings.ToLower(groups[2]), "+")
		callee := c.callee(host)
		// A small number is likelier to be a version, as in postgres:17.
		const least = 21
		switch {
		case callee == nil, lead == "/", lead == "$", groups[6] != "", scheme == "" && port < least, scheme == "file", scheme == "unix":
			return groups[0]
		case scheme == "http" && (callee != c.service || !c.checking):
			callee.http[cmp.Or(port, usualPorts[scheme])] = true
		case c.self(callee):
			return lead + c.ownName(host) + groups[0][len(lead)+len(host):]
		}
		return lead + c.reach(callee, cmp.Or(port, usualPorts[scheme])).both
	})
	return c.connectSettings(text)
}

var (
	hostSetting = regexp.MustCompile(`(?i)((?:^|[;:\s\x00"'])(host|server|data source) ?= ?(?:tcp:)?)([\w.-]+)(?:,(\d+))?($|[;\s\x00"'])`)
	portSetting = regexp.MustCompile(`(?i)((?:^|[;\s])port ?= ?)(\d+)`)
)

// connectSettings rewrites a connection string, such as "Host=db;Port=5432" or "host=db user=web".
func (c caller) connectSettings(text string) string {
	at := hostSetting.FindStringSubmatchIndex(text)
	if at == nil {
		return text
	}
	groups := hostSetting.FindStringSubmatch(text)
	before, after, callee := text[:at[3]], text[at[10]:], c.callee(groups[3])
	switch port := portSetting.FindStringSubmatch(text); {
	case callee == nil:
		return text
	case c.self(callee):
		return before + c.ownName(groups[3]) + text[at[7]:]
	case groups[4] != "" || callee.hasPort(usualPorts["mssql"]):
		to := c.reach(callee, portNumber(groups[4]))
		return before + to.host + "," + to.port + after
	case port != nil:
		to := c.reach(callee, portNumber(port[2]))
		return strings.Replace(before+to.host+after, port[0], port[1]+to.port, 1)
	case strings.Contains(text, ";") && groups[5] != " ":
		to := c.reach(callee, 0)
		return before + to.host + ";port=" + to.port + after
	default:
		to := c.reach(callee, 0)
		return before + to.host + " port=" + to.port + after
	}
}

var (
	hostVariable = regexp.MustCompile(`(?i)^(.*?)(HOST|HOSTNAME|HOST_NAME|SERVER|ADDR|ADDRESS|ENDPOINT|HOSTS|SERVERS|URL|URI)$`)
	// These list the names under which an app is asked for, or name an image.
	notAnAddress = regexp.MustCompile(`(?i)ALLOWED|TRUSTED|VIRTUAL_HOST|VHOST|NO_PROXY|(^|_)IMAGE$`)
)

// withPort lists the variables that are known to take a port after the host, having no other place for one.
var withPort = []string{"WORDPRESS_DB_HOST", "JOOMLA_DB_HOST", "MATOMO_DATABASE_HOST", "ADMINER_DEFAULT_SERVER"}

// connectEnv rewrites the addresses in a service's variables.
func (s *service) connectEnv() {
	written := maps.Clone(s.env)
	for _, name := range slices.Sorted(maps.Keys(written)) {
		c, text := caller{service: s, about: s.aboutVariable(name)}, s.env[name].text
		switch match, callee := hostVariable.FindStringSubmatch(name), c.callee(text); {
		case notAnAddress.MatchString(name):
		case callee == nil || match == nil:
			s.env[name] = variable{text: c.connect(text)}
			if match != nil {
				c.noteListed(s.env[name].text)
			}
		case !c.self(callee):
			c.connectPair(name, match[1], match[2], callee, written)
		}
	}
}

// noteListed names the services in a list of hosts, for which there is no telling where the ports go.
func (c caller) noteListed(text string) {
	for _, host := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(` ,;[]"'`, r) }) {
		if callee := c.callee(host); callee != nil && callee != c.service {
			c.p.note(c.about, "the host name %s does not resolve; write ${app.%s}, which is a host and a port", host, callee.Name)
		}
	}
}

// connectPair rewrites a variable that holds only a host, such as DB_HOST, and the one that holds its port.
func (c caller) connectPair(name, stem, kind string, callee *service, written variables) {
	port := "PORT"
	if kind != strings.ToUpper(kind) {
		port = "port"
	}
	candidates := []string{name + "_" + port, stem + port, stem + port + "_NUMBER", stem + "Port"}
	i := slices.IndexFunc(candidates, func(name string) bool { return name != "PORT" && portNumber(written[name].text) != 0 })
	switch {
	case i >= 0:
		to := c.reach(callee, portNumber(written[candidates[i]].text))
		c.env[name], c.env[candidates[i]] = variable{text: to.host}, variable{text: to.port}
	case slices.Contains(withPort, name):
		c.env[name] = variable{text: c.reach(callee, 0).both}
	case stem == "" || written[stem+port].text != "" || !slices.Contains([]string{"HOST", "HOSTNAME", "HOST_NAME", "SERVER"}, strings.ToUpper(kind)):
		c.env[name] = variable{text: c.reach(callee, 0).both}
		c.p.note(c.about, "it now has a port after the host, since belay chooses the port of %s; check that the app takes that", callee.Name)
	default:
		to := c.reach(callee, 0)
		c.env[name], c.env[stem+port] = variable{text: to.host}, variable{text: to.port}
		if stem != "PG" { // Every client that reads PGHOST reads PGPORT.
			c.p.note(c.about, "%s was added, since belay chooses the port of %s; check that the app reads it", stem+port, callee.Name)
		}
	}
}

// gap joins a command's arguments while they are searched, since none can hold it.
const gap = "\x00"

var (
	// simpleCommand is a stretch of a script in which a host and a port belong together.
	simpleCommand = regexp.MustCompile(`[^;&|\n]+`)
	hostFlag      = regexp.MustCompile(`((?:^|[ \x00])(-h|--[\w.-]*host(?:name)?)([ =\x00]))([\w.-]+)($|[ \x00'")])`)
	hostThenPort  = regexp.MustCompile(`([ \x00]|/dev/tcp/)([A-Za-z][\w.-]*)([ \x00/])(\d{2,5})\b`)
)

// connectCommand rewrites the addresses and the files' paths in a command.
func (s *service) connectCommand(k *key, args []string, checking bool) []string {
	if len(args) == 0 || strings.Contains(strings.Join(args, ""), gap) {
		return args
	}
	c := caller{service: s, about: s.about(k), checking: checking}
	text := simpleCommand.ReplaceAllStringFunc(strings.Join(args, gap), c.connectFlags)
	return strings.Split(s.relocate(c.connect(text)), gap)
}

// connectFlags rewrites the forms "-h db -p 5432", "--db-host=db", "nc -z db 5432" and "/dev/tcp/db/5432".
func (c caller) connectFlags(text string) string {
	for _, groups := range hostFlag.FindAllStringSubmatch(text, -1) {
		lead, flag, between, host, end := groups[1], groups[2], groups[3], groups[4], groups[5]
		callee := c.callee(host)
		if callee == nil {
			continue
		}
		if c.self(callee) {
			text = strings.Replace(text, groups[0], lead+c.ownName(host)+end, 1)
			continue
		}
		flags := "-p|-P|--port"
		if flag != "-h" {
			flags += "|" + regexp.QuoteMeta(flag[:strings.LastIndex(flag, "host")]) + "port"
		}
		port := regexp.MustCompile(`([ \x00](?:` + flags + `)[ =\x00])(\d+)\b`).FindStringSubmatch(text)
		if port != nil {
			to := c.reach(callee, portNumber(port[2]))
			text = strings.Replace(strings.Replace(text, groups[0], lead+to.host+end, 1), port[0], port[1]+to.port, 1)
			continue
		}
		to := c.reach(callee, 0)
		if known := portFlags[callee.usualPort()]; known != "" && flag == "-h" && between != "=" {
			to.host += between + known + between + to.port
		} else {
			c.p.note(c.about, "it has the host of %[1]s but not its port, which belay chooses; pass ${app.%[1]s.port} too", callee.Name)
		}
		text = strings.Replace(text, groups[0], lead+to.host+end, 1)
	}
	return replace(hostThenPort, text, func(groups []string) string {
		callee, port := c.callee(groups[2]), portNumber(groups[4])
		if callee == nil || callee == c.service || !callee.hasPort(port) || (groups[1] == "/dev/tcp/") != (groups[3] == "/") {
			return groups[0]
		}
		to := c.reach(callee, port)
		return groups[1] + to.host + groups[3] + to.port
	})
}

// portFlags has the flag that goes with -h in the clients of PostgreSQL, Redis and MySQL, by their usual port.
var portFlags = map[int32]string{5432: "-p", 6379: "-p", 3306: "-P"}
