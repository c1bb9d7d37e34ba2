package manifest

import (
	"strings"

	"github.com/belay-run/belay/internal/kinds/solr"
)

// This file reads how a SolrCloud is reached from outside.

func (d *document) addressability(v value) (external *solr.External) {
	d.object(v, "{external: {method: Ingress, domainName: example.com}}", fields{
		"external":   func(v value) { external = d.external(v) },
		"kubeDomain": d.ignored(onlyKubernetes),
	}.with(d.ignored(ownPorts), "podPort", "commonServicePort"))
	return external
}

func (d *document) external(v value) *solr.External {
	e := new(solr.External)
	d.lines["member_prefix"], d.lines["member_routes"], d.lines["expose_members"], d.lines["headless_domain"] = v.line,
		v.line, v.line, v.line
	d.object(v, "{method: Ingress, domainName: example.com}", fields{
		"method": func(v value) {
			e.DNS = choice(d, v, map[string]bool{"ingress": false, "externaldns": true})
			if e.DNS {
				d.warnings = append(d.warnings, Problem{
					File: d.file, Line: v.line, Cause: string(v.path) + ": belay publishes no DNS record",
					Fix: "`belay endpoints` lists the nodes' names and addresses, and Ingress puts them on the routers",
				})
			}
		},
		"domainName":            func(v value) { e.Domain = d.domain(v) },
		"additionalDomainNames": func(v value) { e.AdditionalDomains = items(d, v, d.domain) },
		"useExternalAddress":    func(v value) { e.UseExternalAddress = d.boolean(v) },
		"hideCommon":            func(v value) { e.HideCommon = d.boolean(v) },
		"hideNodes":             func(v value) { e.HideNodes = d.boolean(v) },
		"nodePortOverride":      d.ignored(ownPorts),
		"ingressTLSTermination": func(v value) { d.tlsTermination(v, e) },
	})
	if e.TLSSecret != "" || e.AutoTLS {
		field := func(key string) value { return value{v.entry(key), v.path.Key(key)} }
		if e.DNS {
			d.fail(field("ingressTLSTermination"), "with ExternalDNS no router is there to end TLS",
				"remove it, or use method: Ingress")
		} else if e.UseExternalAddress {
			d.warn(field("useExternalAddress"), "nodes call each other without TLS, so not by the names that have it")
			e.UseExternalAddress = false
		}
	}
	d.required(v, "method", "write method: Ingress")
	d.required(v, "domainName", "write one such as example.com")
	return e
}

func (d *document) tlsTermination(v value, e *solr.External) {
	d.lines["tls"] = v.line
	d.object(v, "{tlsSecret: certificate}", fields{
		"tlsSecret":           func(v value) { e.TLSSecret = d.secretWith(v, "tls.crt", "tls.key") },
		"useDefaultTLSSecret": func(v value) { e.AutoTLS = d.boolean(v) },
	})
	if e.TLSSecret != "" && e.AutoTLS {
		d.fail(v, "it has both tlsSecret and useDefaultTLSSecret", "remove one")
	}
}

// ingressAnnotations refuses those with which an ingress controller would have kept callers out.
func (d *document) ingressAnnotations(v value) {
	for name, entry := range d.entries(v, "{name: value}") {
		guards := false
		for _, word := range []string{
			"auth", "whitelist", "allowlist", "denylist", "source-range", "inbound-cidrs", "middlewares", "snippet",
		} {
			guards = guards || strings.Contains(name, word)
		}
		if guards {
			d.fail(entry, "the routers would let everyone in",
				"remove it, and use spec.solrSecurity or a proxy in front of them")
		} else {
			d.warn(entry, onlyKubernetes)
		}
	}
}
