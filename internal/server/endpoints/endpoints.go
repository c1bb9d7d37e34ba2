// Package endpoints owns the records of endpoints, which are the ports on which the cells' proxies reach an app or a
// member. The endpoint of a reference exists, with the same port, for as long as anything wants or holds that
// reference. Each proxy is told which apps its cell refers to.
package endpoints

import (
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/core/references"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/state"
)

// Name is what people call an endpoint.
func Name(e *model.Endpoint) string {
	if e.Internal() {
		return e.Reference().Text()
	}
	return e.Name
}

// Put stores a new endpoint.
func Put(tx *state.Tx, e *model.Endpoint) {
	tx.Put(e)
	tx.Emit(&model.Event{Type: "endpoint.created", App: e.App, Message: e.Kind.Word() + " " + Name(e)})
}

// Remove removes an endpoint, and frees its port.
func Remove(tx *state.Tx, e *model.Endpoint) {
	tx.Delete(e)
	tx.Emit(&model.Event{Type: "endpoint.removed", App: e.App, Message: e.Kind.Word() + " " + Name(e)})
}

// Create makes the internal endpoints that a spec needs, or refuses it if it refers to what is not there.
func Create(tx *state.Tx, who string, spec *model.Spec, newID func() string) error {
	newPort := placement.EndpointPorts(tx.Snapshot, newID)
	for _, r := range spec.References() {
		if err := Checker(tx).CheckTarget(who, r); err != nil {
			return err
		}
		if e := r.Endpoint(); tx.Endpoint(e) == nil {
			e.Port = newPort()
			if e.Port == 0 {
				return refusal.Conflict("%s refers to %s, but the cells' proxies have no port left; "+
					"`belay endpoints` lists what has them", who, r.App)
			}
			Put(tx, e)
		}
	}
	return nil
}

// Checker returns the rules for references, as they apply to whoever runs the present command.
func Checker(tx *state.Tx) references.Checker {
	token := tx.Token(tx.Actor().GetToken())
	return references.Checker{
		State:   tx.Snapshot,
		Visible: func(app string) bool { return token == nil || auth.Reaches(token, app) },
	}
}
