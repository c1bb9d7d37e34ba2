package model

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// AppPrefix begins the name of a reference to an app.
const AppPrefix = "app."

// Reference is a port of an app that a spec refers to. The main one's name is empty.
type Reference struct{ App, Port string }

// parseReference reads what follows "app." in a ${...}.
func parseReference(text string) (Reference, error) {
	const forms = "write ${app.NAME}, or add .host, .port or .port.PORTNAME to the name"
	app, part, dotted := strings.Cut(text, ".")
	port, extra := strings.CutPrefix(part, "port.")
	knownPart := !dotted || part == "host" || part == "port" || extra && dnsLabel.check("port name", port) == nil
	switch {
	case ValidateAppName(app) != nil || !knownPart:
		return Reference{}, invalid(forms, "%s is not a reference to an app", Quote("${"+AppPrefix+text+"}"))
	case extra:
		return Reference{app, port}, nil
	default:
		return Reference{App: app}, nil
	}
}

// Text is the reference as a manifest has it.
func (r Reference) Text() string {
	if r.Port == "" {
		return "${" + AppPrefix + r.App + "}"
	}
	return "${" + AppPrefix + r.App + ".port." + r.Port + "}"
}

// Values returns the value of each form of the reference, such as app.NAME.host, given the address that leads to it.
func (r Reference) Values(at netip.AddrPort) map[string]string {
	name, port := AppPrefix+r.App, strconv.Itoa(int(at.Port()))
	if r.Port != "" {
		return map[string]string{name + ".port." + r.Port: port}
	}
	return map[string]string{name: at.String(), name + ".host": at.Addr().String(), name + ".port": port}
}

// Endpoint returns the internal endpoint that the reference leads to, without its port.
func (r Reference) Endpoint() *Endpoint {
	return &Endpoint{App: r.App, Kind: EndpointKind_ENDPOINT_KIND_INTERNAL, Name: r.Port}
}

// Internal reports whether references lead to the endpoint.
func (e *Endpoint) Internal() bool { return e.GetKind() == EndpointKind_ENDPOINT_KIND_INTERNAL }

// Reference is what leads to an internal endpoint.
func (e *Endpoint) Reference() Reference { return Reference{e.App, e.Name} }

// CompareReferences orders by app, then by port.
func CompareReferences(a, b Reference) int {
	return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.Port, b.Port))
}

// References lists what a spec refers to in its env, its files and its command lists, sorted.
func (s *Spec) References() []Reference {
	templates := s.privateTemplates()
	commands := append(s.Commands(), s.GetReady().GetCommand(), s.GetLive().GetCommand(), s.GetImage().GetEntrypoint())
	for _, command := range commands {
		templates = append(templates, command.GetArgs()...)
	}
	var all []Reference
	for _, name := range namesWithPrefix(AppPrefix, templates...) {
		if r, err := parseReference(name); err == nil {
			all = append(all, r)
		}
	}
	slices.SortFunc(all, CompareReferences)
	return slices.Compact(all)
}

// Referrer is a stored spec that refers to an app: a revision, or that of a task which is pending or has a process.
type Referrer struct {
	// App is empty for a task that belongs to none.
	App      string
	Revision int32
	Task     string
}
