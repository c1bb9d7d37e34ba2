package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
)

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

// HeadlessDomain is the domain of the names that resolve straight to an app's members.
func HeadlessDomain(app string) string { return app + ".internal" }

// MemberName is a member's host name under a domain.
func MemberName(prefix string, index int32, domain string) string {
	return prefix + "-" + strconv.Itoa(int(index)) + "." + domain
}

// Advertised is the endpoint that a member of this spec advertises, without its port.
func (s *Spec) Advertised(app string, index int32) *Endpoint {
	stateful := s.GetStateful()
	e := &Endpoint{App: app, Kind: EndpointKind_ENDPOINT_KIND_HEADLESS, Index: index, Domain: cmp.Or(stateful.GetHeadlessDomain(), HeadlessDomain(app))}
	if domain := stateful.GetExposeMembers(); domain != "" {
		e.Kind, e.Domain = EndpointKind_ENDPOINT_KIND_MEMBER, domain
	}
	e.Name = MemberName(cmp.Or(stateful.GetMemberPrefix(), app), index, e.Domain)
	return e
}

// EndpointSet tells apart the sets of an app's endpoints that have one for each member.
type EndpointSet struct {
	kind           EndpointKind
	prefix, domain string
}

// Set is the one that an endpoint belongs to. A member that uses one endpoint of a set uses them all.
func (e *Endpoint) Set() EndpointSet {
	return EndpointSet{e.Kind, strings.TrimSuffix(e.Name, MemberName("", e.Index, e.Domain)), e.Domain}
}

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
			routes = append(routes, &Route{Host: MemberName(cmp.Or(stateful.MemberPrefix, app), index, domain), Port: MemberPort(index)})
		}
	}
	return routes
}

// Kind is what a manifest calls an app of this spec.
func (s *Spec) Kind() string {
	switch stateful := s.GetStateful(); {
	case stateful == nil:
		return "App"
	case stateful.Origin == "":
		return "StatefulApp"
	default:
		return stateful.Origin
	}
}

// LiveFiles gives the digest of each file that a hook applies.
func (s *Spec) LiveFiles() map[string]string {
	digests := map[string]string{}
	for path, file := range s.GetFiles() {
		if file.GetOnChange() != "" {
			sum := sha256.Sum256([]byte(file.Content))
			digests[path] = hex.EncodeToString(sum[:12])
		}
	}
	return digests
}

// NeedsRestart reports whether a member must restart to go from one spec to the other.
func NeedsRestart(from, to *Spec) bool {
	for path := range from.GetFiles() {
		if _, stays := to.GetFiles()[path]; !stays {
			return true // Even for a live one, which then names no hook that could tell the member.
		}
	}
	return from != to && (!proto.Equal(bootPart(from), bootPart(to)) || !slices.Equal(from.References(), to.References()))
}

// bootPart leaves out of a spec what a running member can be given, and what only the server reads.
func bootPart(s *Spec) *Spec {
	s = proto.CloneOf(s)
	maps.DeleteFunc(s.Files, func(_ string, file *File) bool { return file.GetOnChange() != "" })
	s.DrainTimeout, s.OnCrash = nil, nil
	s.Release, s.ReleaseTimeout, s.Jobs = nil, nil, nil
	all := cmp.Or(s.Stateful, new(Stateful))
	s.Stateful = &Stateful{
		Volume: all.Volume, Companion: all.Companion,
		ExposeMembers: all.ExposeMembers, MemberPrefix: all.MemberPrefix, HeadlessDomain: all.HeadlessDomain,
	}
	return s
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

// Word is the reason as commands get it.
func (r StopReason) Word() string { return word(r.String(), "STOP_REASON_") }

// Word is the occasion as a manifest has it.
func (o Occasion) Word() string { return word(o.String(), "OCCASION_") }

// Word is the kind as people read it.
func (k EndpointKind) Word() string { return word(k.String(), "ENDPOINT_KIND_") }

// ProxyPorts are the ranges of the ports of the cells' proxies. They lie on either side of Linux's ephemeral range.
var ProxyPorts = [][2]int32{{30000, 32767}, {61000, 65535}}

// ProxyIP is where a cell's proxy listens. It is on loopback, and differs between cells that share a machine.
// It is never 127.0.0.1, which to a container is itself.
func ProxyIP(cell netip.Addr) netip.Addr {
	if cell = cell.Unmap(); cell == netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
		return netip.AddrFrom4([4]byte{127, 255, 255, 254})
	} else if cell.IsLoopback() {
		return cell
	}
	bytes := cell.As16()
	return ProxyIP(netip.AddrFrom4([4]byte{127, bytes[13] & 0x7f, bytes[14], bytes[15]}))
}
