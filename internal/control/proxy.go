package control

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// recarry has a cell's proxies follow the apps that its instances and tasks refer to.
func (c *Controller) recarry(tx *state.Tx, cell string) {
	proxies := slices.Collect(tx.ProxiesOn(cell))
	if len(proxies) == 0 {
		return
	}
	apps := referredToOn(tx.Snapshot, cell)
	for _, stored := range proxies {
		proxy := proto.CloneOf(stored)
		if proxy.Carries == nil {
			proxy.Carries = map[string]*model.Carriage{}
		}
		for app, carriage := range proxy.Carries {
			if !apps[app] {
				carriage.Until = cmp.Or(carriage.Until, tx.Seq())
			}
		}
		for app := range apps {
			// If it has yet to confirm that it dropped the app, it may have had it all along.
			proxy.Carries[app] = &model.Carriage{Since: cmp.Or(proxy.Carries[app].GetSince(), tx.Seq())}
		}
		if !proto.Equal(stored, proxy) {
			tx.Put(proxy)
			c.agenda.routersMoved = true
		}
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
	if !stored.Proxy || len(contact.busy) > 0 {
		return
	}
	proxy := proto.CloneOf(stored)
	proxy.Rejoined = proxy.Rejoined && contact.applied < proxy.JoinedAt
	maps.DeleteFunc(proxy.Carries, func(_ string, carriage *model.Carriage) bool {
		return carriage.Until != 0 && contact.applied >= carriage.Until
	})
	if !proto.Equal(stored, proxy) {
		tx.Put(proxy)
		c.agenda.routersMoved = true
	}
}
