package model

import (
	"net/netip"
	"slices"
	"strings"
)

func (v *validator) tls(m *Manifest) {
	t := m.GetTls()
	if t == nil {
		return
	}
	hosts := Hosts(slices.Concat(m.Routes, m.GetSpec().MemberRoutes(m.Name, 1)))
	switch {
	case len(hosts) == 0:
		v.refuse("tls", "add a route such as example.com, or remove tls",
			"the app has no route with a host to serve over HTTPS")
	case t.Auto && t.Cert+t.Key != "":
		v.refuse("tls", "keep one", "it has both auto and secrets")
	case t.Auto:
		for _, host := range hosts {
			if why := whyNoAutoCertificate(host); why != "" {
				v.refuse("tls", "give a certificate of your own, as in tls: {cert: SECRET, key: SECRET}",
					"auto cannot get a certificate for %s, which %s", Quote(host), why)
			}
		}
	case t.Cert == "" || t.Key == "":
		v.refuse("tls", "name both secrets, as in {cert: web-cert, key: web-key}; one secret may hold both",
			"it needs a cert and a key")
	default:
		v.add("tls.cert", ValidateSecretName(t.Cert))
		v.add("tls.key", ValidateSecretName(t.Key))
	}
}

// whyNoAutoCertificate says why a router could not pass a CA's challenge for a host. It is empty if it could.
func whyNoAutoCertificate(host string) string {
	switch {
	case strings.HasPrefix(host, "*."):
		return "is a wildcard"
	case IsAddress(host):
		return "is an IP address"
	case strings.Contains(host, "_"):
		return "has an underscore"
	default:
		return ""
	}
}

// IsAddress reports whether a route's host is an IP address.
func IsAddress(host string) bool {
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil
}

// Hosts lists the routes' hosts, sorted and without duplicates.
func Hosts(routes []*Route) (hosts []string) {
	for _, route := range routes {
		if route.GetHost() != "" {
			hosts = append(hosts, route.Host)
		}
	}
	return sortedSet(hosts)
}

// SecureHosts lists the hosts for which an app asks for HTTPS.
func (a *App) SecureHosts() []string {
	if a.GetTls() == nil {
		return nil
	}
	return Hosts(a.Routes)
}

// Secrets names the secrets that hold the certificate and its key, without duplicates.
func (t *Tls) Secrets() []string {
	if t == nil || t.Auto {
		return nil
	}
	return slices.Compact([]string{t.Cert, t.Key})
}

// Text returns the setting as it is written in a manifest.
func (t *Tls) Text() string {
	if t.GetAuto() {
		return "auto"
	}
	return "{cert: " + t.GetCert() + ", key: " + t.GetKey() + "}"
}

// Public reports whether routers are told of the host.
func (c *Certificate) Public() bool {
	return c.GetStage() != CertificateStage_CERTIFICATE_STAGE_UNSPECIFIED || c.GetChallenge() != nil
}
