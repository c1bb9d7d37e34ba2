package model

import (
	"cmp"
	"strings"
)

// ParseDomain returns the canonical form of a domain that members' names can go under.
func ParseDomain(text string) (string, error) {
	domain, err := canonicalHost(text)
	if err != nil || IsAddress(domain) || strings.Contains(domain, "*") {
		return "", invalid("write a name such as db.example.com, with no scheme, port, path or *",
			"%s is not a domain", Quote(text))
	}
	return domain, nil
}

// memberNames checks all that goes into the names of an app's members.
func (v *validator) memberNames(m *Manifest) {
	s := m.Spec.Stateful
	longestLabel := strings.TrimSuffix(MemberName(s.MemberPrefix, MaxMembers-1, ""), ".")
	if s.MemberPrefix != "" && dnsLabel.check("name", longestLabel) != nil {
		v.refuse("member_prefix", "use fewer characters, and only letters, digits and hyphens",
			"members' host names cannot begin with %s", Quote(s.MemberPrefix))
		return
	}
	if !v.countWithin("member_routes", len(s.MemberRoutes), MaxMemberRoutes) {
		return
	}
	if s.ExposeMembers != "" {
		v.memberDomain("expose_members", m, s.ExposeMembers)
	}
	if s.HeadlessDomain != "" {
		v.memberDomain("headless_domain", m, s.HeadlessDomain)
	}
	for i, domain := range s.MemberRoutes {
		v.memberDomain(FieldPath("member_routes").Index(i), m, domain)
	}
	if len(m.Routes) == 0 || len(m.Routes) > MaxRoutes {
		return
	}
	field := "expose_members"
	if len(s.MemberRoutes) > 0 {
		field = "member_routes"
	}
	members := map[string]bool{}
	for _, route := range m.Spec.MemberRoutes(m.Name, MaxMembers) {
		members[route.Host] = true
	}
	for i, route := range m.Routes {
		if members[route.GetHost()] {
			v.refuse(FieldPath("routes").Index(i), "remove the route", "%s gives the host %s to one member",
				field, Quote(route.Host))
		}
	}
}

func (v *validator) memberDomain(at FieldPath, m *Manifest, domain string) {
	switch canonical, err := ParseDomain(domain); {
	case err != nil:
		v.add(at, err)
	case canonical != domain:
		v.refuse(at, "write "+Quote(canonical), "the domain %s is not in canonical form", Quote(domain))
	case domain == HeadlessDomain(m.Name):
		v.refuse(at, "choose another, or leave it out", "%s is the domain of the members' direct names", Quote(domain))
	case len(MemberName(cmp.Or(m.Spec.Stateful.MemberPrefix, m.Name), MaxMembers-1, domain)) > maxHost:
		v.refuse(at, "use a shorter domain", "a member's name under it would be over %d characters", maxHost)
	}
}
