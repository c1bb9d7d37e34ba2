package cell

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/firewall"
	"github.com/belay-run/belay/internal/cell/jsonfile"
	"github.com/belay-run/belay/internal/platform/vitals"
	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// inspectFirewallEvery bounds how long ports are open after something has flushed the machine's rules.
	inspectFirewallEvery = time.Second
	firewallLinks        = "/run/belay/firewall"
)

// Filtering says who may connect to instances. Its zero value lets everyone.
type Filtering struct {
	// On lets in only the cluster's machines and AllowFrom, if the machine can filter.
	On        bool
	AllowFrom []netip.Prefix
}

// peersFile has the addresses of the cluster's machines, for an agent that starts without a server.
func (f folder) peersFile() string { return filepath.Join(string(f), "peers") }

// portFilter keeps a cell's firewall in step with its instances and with the cluster's machines.
type portFilter struct {
	// rules is nil if the cell does not filter, and problem then says why, unless it was not meant to.
	rules   *firewall.Firewall
	problem string
	folder  folder
	log     *slog.Logger
	wake    chan struct{}

	// machines has the addresses of each. Only the watch uses it.
	machines map[string][]netip.Addr
	// latest is the last list from the server.
	latest atomic.Pointer[peerList]
	// confirmed is the commit of the last list that is in force.
	confirmed atomic.Uint64
}

type peerList struct {
	// Listed is false under a server that sends no list.
	Listed    bool         `json:"listed"`
	Addresses []netip.Addr `json:"addresses"`
	seq       uint64
}

// openPortFilter changes no rule of a cell that filters, since the agent has yet to adopt its instances.
func openPortFilter(c Config, dir folder) *portFilter {
	p := &portFilter{folder: dir, log: c.Log, wake: make(chan struct{}, 1)}
	rules := firewall.New(firewall.Config{
		Owner:     string(dir),
		Links:     firewallLinks,
		IP:        c.IP,
		Subnet:    c.ContainerSubnet,
		AllowFrom: c.Filtering.AllowFrom,
	})
	var saved peerList
	unread := jsonfile.Read(dir.peersFile(), &saved)
	if !c.Filtering.On {
		// With no instance added, this removes the table of an agent that did filter.
		if !errors.Is(unread, fs.ErrNotExist) && rules.Apply() == nil {
			_ = os.Remove(dir.peersFile())
		}
		rules.Close()
		return p
	}
	if err := firewall.Check(); err != nil {
		p.problem = truncate(err.Error(), maxReason)
		// On loopback that is how an ordinary user tries belay out, and no cause for alarm.
		if !c.IP.IsLoopback() || len(c.Filtering.AllowFrom) > 0 {
			p.log.Warn("this cell cannot keep machines outside the cluster from its instances' ports", "error", err)
		}
		return p
	}
	p.rules = rules
	if unread == nil {
		p.setPeers(&saved)
	}
	return p
}

func (p *portFilter) setPeers(list *peerList) {
	if list.Listed {
		p.rules.SetPeers(list.Addresses)
	} else {
		p.rules.AllowAll()
	}
}

func (p *portFilter) watchRequest(run string) *apiv1.WatchCellRequest {
	return &apiv1.WatchCellRequest{Run: run, Addresses: vitals.Addresses(), Filters: p.rules != nil}
}

// follow takes in the peers of a message, before any of its instances starts. It never waits.
func (p *portFilter) follow(message *apiv1.WatchCellResponse) {
	if p.rules == nil || !message.GetComplete() && len(message.GetPeers()) == 0 {
		return
	}
	if message.GetComplete() {
		p.machines = map[string][]netip.Addr{}
	}
	for _, peer := range message.GetPeers() {
		delete(p.machines, peer.GetId())
		for _, text := range peer.GetAddresses() {
			if address, err := netip.ParseAddr(text); err == nil {
				p.machines[peer.GetId()] = append(p.machines[peer.GetId()], address)
			}
		}
	}
	list := &peerList{
		Listed:    len(message.GetPeers()) > 0,
		Addresses: slices.Concat(slices.Collect(maps.Values(p.machines))...),
		seq:       message.GetPosition().GetSeq(),
	}
	p.setPeers(list)
	p.latest.Store(list)
	wait.Poke(p.wake)
}

// closePorts returns once the ports of an instance that is about to start are closed. The result is for its saved
// state.
func (p *portFilter) closePorts(id string, s *startup, ip netip.Addr) (*firewall.Instance, error) {
	filtered := firewall.Instance{Ports: s.assignment.GetPorts(), Contained: s.ownNetwork}
	if !s.spec.HasV2Defaults() || len(filtered.Ports) == 0 && !s.ownNetwork {
		return nil, nil
	}
	// A stand-in starts even if another program has taken its member's port.
	if s.assignment.GetMember().GetStandIn() {
		filtered.Ports = slices.DeleteFunc(slices.Clone(filtered.Ports), func(port int32) bool {
			return tryBind(ip, port) != nil
		})
	}
	if p.rules == nil {
		return &filtered, nil // The next agent may filter.
	}
	p.rules.Add(id, filtered)
	if err := p.rules.Apply(); err != nil {
		return nil, fmt.Errorf("its cell cannot close its ports to machines outside the cluster: %w", err)
	}
	return &filtered, nil
}

// adopt goes on filtering for an instance of an earlier agent.
func (p *portFilter) adopt(id string, filtered *firewall.Instance) {
	if p.rules != nil && filtered != nil {
		p.rules.Add(id, *filtered)
	}
}

// openPorts opens the ports of an instance that has ended.
func (p *portFilter) openPorts(id string) {
	if p.rules != nil && p.rules.Remove(id) {
		wait.Poke(p.wake)
	}
}

// run applies each change and puts back what something else removes, until ctx ends. It pokes confirm when the
// server should be told that a list is in force.
func (p *portFilter) run(ctx context.Context, confirm chan struct{}) {
	if p.rules == nil {
		return
	}
	defer p.rules.Close()
	if err := p.rules.RemoveAbandoned(); err != nil {
		p.log.Warn("cannot remove the firewall's rules of a cell whose folder has gone", "error", err)
	}
	inspect := time.Tick(inspectFirewallEvery)
	var saved *peerList
	for failing := false; ; {
		list := p.latest.Load()
		err := p.rules.Apply()
		if err != nil && !failing {
			p.log.Error("cannot change the firewall's rules for instances' ports; trying again", "error", err)
		}
		failing = err != nil
		if list != saved && !failing {
			p.confirmed.Store(list.seq)
			wait.Poke(confirm)
			p.save(list)
			saved = list
		}
		select {
		case <-p.wake:
		case <-inspect:
			if p.rules.Inspect() {
				p.log.Warn("putting back the firewall's rules for instances' ports, which something has changed")
			}
		case <-ctx.Done():
			_ = p.rules.Apply() // An instance may have just ended. The next agent would open its ports too.
			return
		}
	}
}

func (p *portFilter) save(list *peerList) {
	if err := jsonfile.WriteSynced(p.folder.peersFile(), list); err != nil {
		p.log.Warn("cannot save the addresses of the cluster's machines", "error", err)
		// With no list, the next agent leaves the rules alone. With an old one, it would shut machines out.
		_ = os.Remove(p.folder.peersFile())
	}
}

// remove takes the cell's table away, once all of its instances have been stopped.
func (p *portFilter) remove() {
	if p.rules == nil {
		return
	}
	defer p.rules.Close()
	p.rules.AllowAll()
	if err := p.rules.Apply(); err != nil {
		p.log.Warn("cannot remove the firewall's rules for instances' ports", "error", err)
	}
}
