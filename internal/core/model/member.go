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
	if s.GetStateful() == nil {
		return KindApp
	}
	return cmp.Or(s.Stateful.Origin, KindStatefulApp)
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

// The files that a member's cell keeps current under $BELAY_FILES.
const (
	HostsFile   = "hosts"
	MembersFile = "members.json"
)

// Roster is the content of MembersFile.
type Roster struct {
	App       string `json:"app"`
	Instances int32  `json:"instances"`
	// Members lists those that have been placed.
	Members   []Peer  `json:"members"`
	Companion *Roster `json:"companion,omitempty"`
}

// Peer is a member as its peers know it.
type Peer struct {
	Index int32 `json:"index"`
	// Address is the host and port that it advertises. IP and Port are where it listens.
	Address    string           `json:"address"`
	IP         string           `json:"ip"`
	Port       int32            `json:"port"`
	ExtraPorts map[string]int32 `json:"extra_ports"`
}
