package model

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

func (v *validator) probe(path FieldPath, p *Probe, env map[string]string) {
	if p == nil {
		return
	}
	switch check := p.Check.(type) {
	case *Probe_Http:
		v.add(path.Key("http"), checkProbePath(check.Http))
	case *Probe_Tcp:
		if !check.Tcp {
			v.refuse(path.Key("tcp"), "write true, or leave it out", "false is not a check")
		}
	case *Probe_Command:
		v.command(path.Key("command"), check.Command, env)
	}
	v.probeRequest(path, p)
	v.duration(path.Key("every"), p.Every, MinDuration)
	v.duration(path.Key("timeout"), p.Timeout, MinDuration)
	v.number(path.Key("failures"), p.Failures, MaxFailures)
}

// The limits of an HTTP check's headers.
const (
	MaxProbeHeaders     = 32
	MaxProbeHeaderBytes = 4096
)

var (
	headerName = regexp.MustCompile("^[-0-9A-Za-z!#$%&'*+.^_`|~]{1,256}$")
	hostHeader = regexp.MustCompile(`^([-0-9A-Za-z._]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])(:[0-9]{1,5})?$`)
)

// probeRequest checks what an HTTP check sends beside its path.
func (v *validator) probeRequest(path FieldPath, p *Probe) {
	if p.GetHttp() == "" && (p.Host != "" || len(p.Headers) > 0) {
		v.refuse(path, "add one such as http: /healthz, or remove them", "only an http check has a host or headers")
		return
	}
	if p.Host != "" && !hostHeader.MatchString(p.Host) {
		v.refuse(path.Key("host"), "write one such as example.com, with no scheme or path",
			"%s is not a host", Quote(p.Host))
	}
	if !v.countWithin(path.Key("headers"), len(p.Headers), MaxProbeHeaders) {
		return
	}
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
		at, lower := path.Key("headers").Key(name), strings.ToLower(name)
		switch {
		case !headerName.MatchString(name):
			v.refuse(at, "write one such as X-Token", "%s is not a header's name", Quote(name))
		case lower == "host":
			v.refuse(at, "write it as the probe's host", "Host is not one of the headers")
		case seen[lower]:
			v.refuse(at, "remove one", "the header %s is listed twice", Quote(name))
		default:
			v.add(at, checkHeaderValue(p.Headers[name]))
		}
		seen[lower] = true
	}
}

func checkHeaderValue(value string) error {
	if len(value) > MaxProbeHeaderBytes {
		return invalid("shorten it", "%d bytes are over the limit of %s", len(value), FormatSize(MaxProbeHeaderBytes))
	}
	if strings.ContainsFunc(value, unicode.IsControl) {
		return invalid("keep it to one line", "the value has a control character")
	}
	for piece := range Pieces(value) {
		if strings.HasPrefix(piece.Name, SecretPrefix) || strings.HasPrefix(piece.Name, AppPrefix) {
			return invalid("use a command check, which can read it from env",
				"a header is sent as it is written, and cannot have %s", Quote("${"+piece.Name+"}"))
		}
	}
	return checkText(value, MaxProbeHeaderBytes)
}
