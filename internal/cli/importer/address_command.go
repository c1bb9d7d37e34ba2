package importer

import (
	"fmt"
	"regexp"
	"strings"
)

// argSeparator joins a command's arguments while they are searched, since none can hold it.
const argSeparator = "\x00"

var (
	// simpleCommand is a stretch of a script in which a host and a port belong together.
	simpleCommand = regexp.MustCompile(`[^;&|\n]+`)
	hostFlag      = regexp.MustCompile(`((?:^|[ \x00])(-h|--[\w.-]*host(?:name)?)([ =\x00]))([\w.-]+)($|[ \x00'")])`)
	hostThenPort  = regexp.MustCompile(`([ \x00]|/dev/tcp/)([A-Za-z][\w.-]*)([ \x00/])(\d{2,5})\b`)
)

// rewriteCommand rewrites the addresses and the files' paths in a command.
func (s *service) rewriteCommand(k *key, args []string, inHealthCheck bool) []string {
	if len(args) == 0 || strings.Contains(strings.Join(args, ""), argSeparator) {
		return args
	}
	c := rewriter{service: s, about: s.about(k), inHealthCheck: inHealthCheck}
	text := s.p.exposeAddresses(strings.Join(args, argSeparator))
	if len(hostFlag.FindAllStringIndex(text, maxHostFlags+1)) > maxHostFlags {
		s.p.fail(c.about.inputError(fmt.Sprintf("%s: it has more than %d flags that name a host",
			c.about.key, maxHostFlags), "move it to a script in the image"))
		return args
	}
	text = simpleCommand.ReplaceAllStringFunc(text, c.rewriteHostFlags)
	return strings.Split(s.relocate(c.rewriteAddresses(text)), argSeparator)
}

// rewriteHostFlags rewrites the forms "-h db -p 5432", "--db-host=db", "nc -z db 5432" and "/dev/tcp/db/5432".
func (c rewriter) rewriteHostFlags(text string) string {
	for _, groups := range hostFlag.FindAllStringSubmatch(text, -1) {
		lead, flag, between, host, end := groups[1], groups[2], groups[3], groups[4], groups[5]
		callee := c.callee(host)
		if callee == nil {
			continue
		}
		if c.isSelf(callee) {
			text = strings.Replace(text, groups[0], lead+c.ownName(host)+end, 1)
			continue
		}
		flags := "-p|-P|--port"
		if flag != "-h" {
			flags += "|" + regexp.QuoteMeta(flag[:strings.LastIndex(flag, "host")]) + "port"
		}
		port := regexp.MustCompile(`([ \x00](?:` + flags + `)[ =\x00])(\d+)\b`).FindStringSubmatch(text)
		if port != nil {
			to := c.addressOf(callee, portNumber(port[2]))
			text = strings.Replace(strings.Replace(text, groups[0], lead+to.host+end, 1), port[0], port[1]+to.port, 1)
			continue
		}
		to := c.addressOf(callee, 0)
		if known := portFlags[callee.imagePort]; known != "" && flag == "-h" && between != "=" {
			to.host += between + known + between + to.port
		} else {
			c.p.note(c.about, "it has the host of %[1]s but not its port, which belay chooses; "+
				"pass ${app.%[1]s.port} too", callee.Name)
		}
		text = strings.Replace(text, groups[0], lead+to.host+end, 1)
	}
	return replace(hostThenPort, text, func(groups []string) string {
		callee := c.callee(groups[2])
		port := portNumber(groups[4])
		if callee == nil || callee == c.service || !callee.hasPort(port) ||
			(groups[1] == "/dev/tcp/") != (groups[3] == "/") {
			return groups[0]
		}
		to := c.addressOf(callee, port)
		return groups[1] + to.host + groups[3] + to.port
	})
}

// portFlags has the flag that goes with -h in the clients of PostgreSQL, Redis and MySQL, by their usual port.
var portFlags = map[int32]string{5432: "-p", 6379: "-p", 3306: "-P"}
