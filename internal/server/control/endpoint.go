package control

import (
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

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
