package cell

import (
	"context"
	"fmt"
	"maps"
	"net/netip"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

// awaitProxy returns true once the cell's proxy listens on the instance's endpoints, or there is no more
// need. If it cannot, that concludes the instance.
func (in *instance) awaitProxy(ctx context.Context) bool {
	for o := in.ordered(); o.wanted() && len(o.assignment.GetProxyPorts()) > 0 && ctx.Err() == nil; o = in.ordered() {
		var ports []int32
		for _, p := range o.assignment.GetProxyPorts() {
			ports = append(ports, p.GetPort())
		}
		later, err := in.agent.Proxy.Listening(ports)
		if err != nil {
			in.conclude(apiv1.Condition_CONDITION_EXITED, err.Error())
			return false
		}
		if later == nil {
			break
		}
		select {
		case <-later:
		case <-in.wake:
		case <-ctx.Done():
		}
	}
	return true
}

// addAddresses gives a spec's references to apps their values.
func (a *agent) addAddresses(variables map[string]string, assignment *apiv1.Assignment, spec *model.Spec) error {
	ports := map[model.Reference]int32{}
	for _, p := range assignment.GetProxyPorts() {
		ports[model.Reference{App: p.GetApp(), Port: p.GetName()}] = p.GetPort()
	}
	for _, r := range spec.References() {
		if ports[r] == 0 {
			return fmt.Errorf("the server did not give it an address for %s", r.Text())
		}
		maps.Copy(variables, r.Values(netip.AddrPortFrom(model.ProxyIP(a.IP), uint16(ports[r]))))
	}
	return nil
}
