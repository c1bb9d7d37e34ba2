package solr

import (
	"cmp"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/compiled"
)

// external is how a cloud is reached from outside.
type external struct {
	// DNS is the method ExternalDNS. Otherwise it is Ingress.
	DNS                bool     `yaml:"externalDNS,omitempty"`
	Domain             string   `yaml:"domainName"`
	AdditionalDomains  []string `yaml:"additionalDomainNames,omitempty"`
	UseExternalAddress bool     `yaml:"useExternalAddress,omitempty"`
	HideCommon         bool     `yaml:"hideCommon,omitempty"`
	HideNodes          bool     `yaml:"hideNodes,omitempty"`
	// The routers end TLS with the certificate in the Secret TLSSecret, or with AutoTLS one from their CA.
	TLSSecret string `yaml:"tlsSecret,omitempty"`
	AutoTLS   bool   `yaml:"autoTLS,omitempty"`
}

// address gives an app the cloud's routes, and its members their names. Outside names are the operator's, so
// that DNS records and clients carry over.
func (c cloud) address(m *model.Manifest) {
	e, s := c.External, m.Spec.Stateful
	if e == nil {
		return
	}
	namespace := cmp.Or(c.Namespace, "default")
	if e.DNS {
		if e.UseExternalAddress && !e.HideNodes {
			s.MemberPrefix = c.Name + "-solrcloud"
			s.HeadlessDomain = namespace + "." + e.Domain
		}
		return
	}
	prefix := namespace + "-" + c.Name + "-solrcloud"
	domains := compiled.Set(slices.Concat([]string{e.Domain}, e.AdditionalDomains))
	if e.TLSSecret != "" {
		m.Tls = &model.Tls{Cert: e.TLSSecret + ".tls.crt", Key: e.TLSSecret + ".tls.key"}
	} else if e.AutoTLS {
		m.Tls = &model.Tls{Auto: true}
	}
	if !e.HideCommon {
		for _, domain := range domains {
			m.Routes = append(m.Routes, &model.Route{Host: prefix + "." + domain})
		}
	}
	if e.HideNodes {
		return
	}
	s.MemberPrefix = prefix
	s.MemberRoutes = domains
	s.ExposeMembers = "nodes." + model.HeadlessDomain(c.Name)
	if e.UseExternalAddress {
		s.ExposeMembers = e.Domain
	}
}
