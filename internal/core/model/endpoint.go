package model

import (
	"cmp"
	"strconv"
	"strings"
)

// HeadlessDomain is the domain of the names that resolve straight to an app's members.
func HeadlessDomain(app string) string { return app + ".internal" }

// MemberName is a member's host name under a domain.
func MemberName(prefix string, index int32, domain string) string {
	return prefix + "-" + strconv.Itoa(int(index)) + "." + domain
}

// Advertised is the endpoint that a member of this spec advertises, without its port.
func (s *Spec) Advertised(app string, index int32) *Endpoint {
	stateful := s.GetStateful()
	e := &Endpoint{
		App:    app,
		Kind:   EndpointKind_ENDPOINT_KIND_HEADLESS,
		Index:  index,
		Domain: cmp.Or(stateful.GetHeadlessDomain(), HeadlessDomain(app)),
	}
	if domain := stateful.GetExposeMembers(); domain != "" {
		e.Kind = EndpointKind_ENDPOINT_KIND_MEMBER
		e.Domain = domain
	}
	e.Name = MemberName(cmp.Or(stateful.GetMemberPrefix(), app), index, e.Domain)
	return e
}

// EndpointSet identifies a group of an app's endpoints, with one for each member under the same prefix and domain.
type EndpointSet struct {
	kind           EndpointKind
	prefix, domain string
}

// Set returns the group that an endpoint belongs to. A member that uses one endpoint of a set uses them all.
func (e *Endpoint) Set() EndpointSet {
	return EndpointSet{e.Kind, strings.TrimSuffix(e.Name, MemberName("", e.Index, e.Domain)), e.Domain}
}
