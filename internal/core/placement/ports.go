package placement

import (
	"hash/fnv"
	"iter"
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// PortState is the part of the store that says which ports are taken.
type PortState interface {
	InstanceHasPort(cell string, port int32) bool
	OrphansOn(cell string) iter.Seq[*model.Stray]
	VolumesOn(cell string) iter.Seq[*model.Volume]
	PortHoldsAt(ip string) iter.Seq[*model.PortHold]
	EndpointAt(port int32) *model.Endpoint
	RouteOwners(route *model.Route) iter.Seq[string]
}

// PortPicker gives out the ports of instances for one batch of placements.
type PortPicker struct {
	State PortState
	// taken has, for each cell that has come up, its reservedPorts and those given out since.
	taken map[string]map[int32]bool
}

// Pick returns count free ports on a cell for the instance with an ID, or fewer if there are no more.
func (p *PortPicker) Pick(cell *model.Cell, count int, id string) []int32 {
	if p.taken == nil {
		p.taken = map[string]map[int32]bool{}
	}
	taken := p.taken[cell.Name]
	if taken == nil {
		taken = reservedPorts(p.State, cell)
		p.taken[cell.Name] = taken
	}
	used := func(port int32) bool { return taken[port] || p.State.InstanceHasPort(cell.Name, port) }
	ports := Ports(cell.FirstPort, cell.LastPort, used, count, id)
	for _, port := range ports {
		taken[port] = true
	}
	return ports
}

// reservedPorts are those that something other than a slot's instance has on a cell.
func reservedPorts(s PortState, cell *model.Cell) map[int32]bool {
	taken := map[int32]bool{}
	take := func(ports []int32) {
		for _, port := range ports {
			taken[port] = true
		}
	}
	for orphan := range s.OrphansOn(cell.Name) {
		//mutant:reuse-orphan-ports
		take(orphan.Ports)
	}
	for volume := range s.VolumesOn(cell.Name) {
		take(slices.Collect(maps.Values(volume.Ports)))
	}
	for hold := range s.PortHoldsAt(cell.Ip) {
		take(hold.Ports)
	}
	return taken
}

// EndpointPorts returns a function that gives out free ports for endpoints, and zero once there is none.
// It keeps clear of TCP routes too, since a router may listen on all of its machine's addresses.
func EndpointPorts(s PortState, newID func() string) func() int32 {
	var given []int32
	used := func(port int32) bool {
		return slices.Contains(given, port) || s.EndpointAt(port) != nil ||
			len(slices.Collect(s.RouteOwners(&model.Route{TcpPort: port}))) > 0
	}
	return func() int32 {
		id := newID()
		for _, bounds := range model.ProxyPorts {
			if ports := Ports(bounds[0], bounds[1], used, 1, id); len(ports) > 0 {
				given = append(given, ports[0])
				return ports[0]
			}
		}
		return 0
	}
}

// Ports picks count ports from first to last that are not in use. It returns fewer if there are no more.
//
// The search starts at a point that follows from an ID. So a port is seldom used again soon, cells that share a
// machine seldom pick the same one, and an instance whose port was taken gets another.
func Ports(first, last int32, used func(port int32) bool, count int, id string) (ports []int32) {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(id)) // It cannot fail.
	size := last - first + 1
	start := int32(hash.Sum32() % uint32(size))
	for step := int32(0); step < size && len(ports) < count; step++ {
		if port := first + (start+step)%size; !used(port) {
			ports = append(ports, port)
		}
	}
	return ports
}
