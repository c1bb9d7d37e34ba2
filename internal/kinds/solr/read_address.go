package solr

import (
	"regexp"

	"github.com/belay-run/belay/internal/kinds/kube"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// This file reads how a SolrCloud is reached from outside.

var ownPorts = kube.Ignored("belay gives each member its ports, apps reach the cloud at ${app.NAME}, " +
	"and routers serve it on their own port")

func (r reader) addressability() func(value) {
	return kube.Object("{external: {method: Ingress, domainName: example.com}}", fields{
		"external":   r.readExternal,
		"kubeDomain": kube.OnlyKubernetes,
	}.With(ownPorts, "podPort", "commonServicePort"))
}

func (r reader) readExternal(v value) {
	e := new(external)
	r.c.External = e
	v.StandsFor("member_prefix", "member_routes", "expose_members", "headless_domain")
	v.Object("{method: Ingress, domainName: example.com}", fields{
		"method": func(v value) {
			e.DNS = yamldoc.Choice(v, map[string]bool{"ingress": false, "externaldns": true})
			if e.DNS {
				r.Warn(v.Position(), string(v.Path)+": belay publishes no DNS record",
					"`belay endpoints` lists the nodes' names and addresses, and Ingress puts them on the routers")
			}
		},
		"domainName":            kube.Set(&e.Domain, value.Domain),
		"additionalDomainNames": kube.List(&e.AdditionalDomains, value.Domain),
		"useExternalAddress":    kube.Bool(&e.UseExternalAddress),
		"hideCommon":            kube.Bool(&e.HideCommon),
		"hideNodes":             kube.Bool(&e.HideNodes),
		"nodePortOverride":      ownPorts,
		"ingressTLSTermination": r.readTLSTermination,
	})
	switch hasTLS := e.TLSSecret != "" || e.AutoTLS; {
	case hasTLS && e.DNS:
		v.Field("ingressTLSTermination").
			Fail("with ExternalDNS no router is there to end TLS", "remove it, or use method: Ingress")
	case hasTLS && e.UseExternalAddress:
		kube.Ignore(v.Field("useExternalAddress"),
			"nodes call each other without TLS, so not by the names that have it")
		e.UseExternalAddress = false
	}
	kube.Require(v, "method", "write method: Ingress")
	kube.Require(v, "domainName", "write one such as example.com")
}

func (r reader) readTLSTermination(v value) {
	e := r.c.External
	v.StandsFor("tls").Object("{tlsSecret: certificate}", fields{
		"tlsSecret":           kube.Set(&e.TLSSecret, r.SecretWith("tls.crt", "tls.key")),
		"useDefaultTLSSecret": kube.Bool(&e.AutoTLS),
	})
	if e.TLSSecret != "" && e.AutoTLS {
		v.Fail("it has both tlsSecret and useDefaultTLSSecret", "remove one")
	}
}

// accessControl matches the annotations with which an ingress controller would have kept callers out.
var accessControl = regexp.MustCompile(
	`auth|whitelist|allowlist|denylist|source-range|inbound-cidrs|middlewares|snippet`)

func readIngressAnnotations(v value) {
	for name, entry := range v.Entries("{name: value}") {
		if accessControl.MatchString(name) {
			entry.Fail("the routers would let everyone in",
				"remove it, and use spec.solrSecurity or a proxy in front of them")
		} else {
			kube.OnlyKubernetes(entry)
		}
	}
}
