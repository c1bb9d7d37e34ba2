package control

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// recarry has a cell's proxies follow the apps that its instances and tasks refer to.
func (c *Controller) recarry(tx *state.Tx, cell string) {
	proxies := slices.Collect(tx.ProxiesOn(cell))
	if len(proxies) == 0 {
		return
	}
	apps := referredToOn(tx.Snapshot, cell)
	for _, stored := range proxies {
		c.putProxy(tx, stored, lifecycle.Carry(stored, apps, tx.Seq()))
	}
}

func referredToOn(s *state.Snapshot, cell string) set {
	apps := set{}
	add := func(references []model.Reference) {
		for _, r := range references {
			apps[r.App] = true
		}
	}
	for slot := range s.SlotsOn(cell) {
		for _, instance := range slot.Instances() {
			if instance.Cell == cell {
				add(s.References(slot.App, instance.Revision))
			}
		}
	}
	for run := range s.RunsOn(cell) {
		add(run.Spec.References())
	}
	return apps
}

// unburden takes off a proxy's record what its confirmation shows that it no longer has.
func (c *Controller) unburden(tx *state.Tx, stored *model.Router, contact routerContact) {
	if stored.Proxy && len(contact.busy) == 0 {
		c.putProxy(tx, stored, lifecycle.Unburden(stored, contact.applied))
	}
}

func (c *Controller) putProxy(tx *state.Tx, stored, proxy *model.Router) {
	if !proto.Equal(stored, proxy) {
		tx.Put(proxy)
		c.agenda.routersMoved = true
	}
}
