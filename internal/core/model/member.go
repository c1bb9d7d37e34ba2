package model

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// memberPort begins the port of a route to one member. No extra port's name has it.
const memberPort = "#"

// MemberPort is the port of the routes that lead to one member alone.
func MemberPort(index int32) string { return memberPort + strconv.Itoa(int(index)) }

// ToMember reports whether a route leads to one member, and so is not from an app's own list.
func (r *Route) ToMember() bool { return strings.HasPrefix(r.GetPort(), memberPort) }

// MemberRoutes lists the public routes to each of an app's members.
func (s *Spec) MemberRoutes(app string, instances int32) (routes []*Route) {
	stateful := s.GetStateful()
	domains := stateful.GetMemberRoutes()
	if len(domains) == 0 && stateful.GetExposeMembers() != "" {
		domains = []string{stateful.ExposeMembers}
	}
	for _, domain := range domains {
		for index := range instances {
			routes = append(routes, &Route{
				Host: MemberName(cmp.Or(stateful.MemberPrefix, app), index, domain),
				Port: MemberPort(index),
			})
		}
	}
	return routes
}

// The kinds of document that are belay's own. All others that describe an app are compiled to a StatefulApp.
const (
	KindApp         = "App"
	KindStatefulApp = "StatefulApp"
)

// Kind is what a manifest calls an app of this spec.
func (s *Spec) Kind() string {
	switch stateful := s.GetStateful(); {
	case stateful == nil:
		return KindApp
	case stateful.Origin == "":
		return KindStatefulApp
	default:
		return stateful.Origin
	}
}

// OnVolume is the instance that has, or is about to get, the volume that a member has now. There is at most one.
func (s *Slot) OnVolume() *Instance {
	for _, instance := range s.Instances() {
		if instance.Cell != "" && (instance.Membership == nil || instance.Membership.Volume == s.Member.GetVolume()) {
			return instance
		}
	}
	return nil
}

// Uses reports whether a slot's member has a volume, or any of its instances may still have it open.
func (s *Slot) Uses(volume string) bool {
	for _, instance := range s.Instances() {
		if instance.Membership.GetVolume() == volume {
			return true
		}
	}
	return s.GetMember().GetVolume() == volume
}

// PortNames lists an instance's ports in their order. The main one's name is empty.
func (s *Spec) PortNames() []string { return slices.Concat([]string{""}, s.GetExtraPorts()) }

// Running reports whether the attempt's cell has yet to report its end.
func (a *Attempt) Running() bool { return a != nil && a.EndedAt == nil }
