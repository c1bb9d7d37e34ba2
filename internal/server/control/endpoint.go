package control

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/server/state"
)

// endpointPorts returns what gives out free ports for endpoints, and zero once there is none.
func (c *Controller) endpointPorts(s *state.Snapshot) func() int32 {
	var given []int32
	return func() int32 {
		id := c.options.NewID()
		for _, r := range model.ProxyPorts {
			for port := range placement.PortOrder(r[0], r[1], id) {
				if portFree(s, port) && !slices.Contains(given, port) {
					given = append(given, port)
					return port
				}
			}
		}
		return 0
	}
}

// portFree keeps clear of TCP routes too, since a router may listen on all of its machine's addresses.
func portFree(s *state.Snapshot, port int32) bool {
	return s.EndpointAt(port) == nil && len(slices.Collect(s.RouteOwners(&model.Route{TcpPort: port}))) == 0
}

// EndpointName is what people call an endpoint.
func EndpointName(e *model.Endpoint) string {
	if e.Internal() {
		return e.Reference().Text()
	}
	return e.Name
}

func putEndpoint(tx *state.Tx, e *model.Endpoint) {
	tx.Put(e)
	tx.Emit(&model.Event{Type: "endpoint.created", App: e.App, Message: e.Kind.Word() + " " + EndpointName(e)})
}

func removeEndpoint(tx *state.Tx, e *model.Endpoint) {
	tx.Delete(e)
	tx.Emit(&model.Event{Type: "endpoint.removed", App: e.App, Message: e.Kind.Word() + " " + EndpointName(e)})
}
