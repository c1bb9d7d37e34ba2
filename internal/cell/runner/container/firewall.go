package container

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-iptables/iptables"
	"github.com/gofrs/flock"
	"golang.org/x/sync/semaphore"

	"github.com/belay-run/belay/internal/core/model"
)

// firewall keeps the rules that all containers need. It is used under the machine's lock.
type firewall struct {
	ensured time.Time
	// stale forces the next check, however recent the last was. Setting it needs no lock.
	stale atomic.Bool
}

// operatorChain is for the rules of the machine's operator. It sees each new connection to a container first.
const operatorChain = "BELAY-ADMIN"

type rule struct{ table, chain, text string }

// rules are put first in their chains, since Docker and ufw drop what they do not know. The last comes first.
func rules(c Config) []rule {
	from, to := "-s "+c.Subnet.String(), "-d "+c.Subnet.String()
	var ports []string
	for _, r := range model.ProxyPorts {
		ports = append(ports, fmt.Sprintf("%d:%d", r[0], r[1]))
	}
	proxyPorts := "-p tcp -m multiport --dports " + strings.Join(ports, ",")
	return []rule{
		// It is there once for each cell, so that each can tell when the table has been emptied.
		{"nat", "POSTROUTING", "-m comment --comment " + c.IP.String() + " " + from + " ! " + to + " -j MASQUERADE"},
		{"filter", "FORWARD", from + " -j ACCEPT"},
		{"filter", "FORWARD", to + " -m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT"},
		{"filter", "FORWARD", to + " -m conntrack --ctstate NEW -j " + operatorChain},
		// A port that is published on loopback is translated before the kernel would refuse a neighbour's packet for
		// it.
		{"filter", "FORWARD", "! " + from + " " + to + " -m conntrack --ctorigdst 127.0.0.0/8 -j DROP"},
		{"filter", "INPUT", from + " -d " + c.ProxyIP.String() + " " + proxyPorts + " -j ACCEPT"},
		// Loopback is routed to containers' links, and what listens here counts on its callers being the machine's own.
		{"raw", "PREROUTING", from + " -d " + localhost.String() + " -j DROP"},
	}
}

// ensure adds the rules, or puts back what a reload of the machine's firewall has taken. It reports whether the table
// that publishes ports lacked them. Containers that start together share one check.
func (f *firewall) ensure(c Config) (unpublished bool, _ error) {
	if !f.stale.Swap(false) && time.Since(f.ensured) < 10*time.Second {
		return false, nil
	}
	tables, err := iptables.New(iptables.Timeout(30))
	if err != nil {
		return false, err
	}
	if exists, err := tables.ChainExists("filter", operatorChain); err == nil && !exists {
		_ = tables.NewChain("filter", operatorChain) // The rule that names it fails if this has.
	}
	for _, r := range rules(c) {
		words := strings.Fields("-m comment --comment belay " + r.text)
		exists, err := tables.Exists(r.table, r.chain, words...)
		if err == nil && !exists {
			unpublished = unpublished || r.table == "nat"
			err = tables.Insert(r.table, r.chain, 1, words...)
		}
		if err != nil {
			return unpublished, err
		}
	}
	f.ensured = time.Now()
	return unpublished, nil
}

// RestoreFirewall puts back the firewall's rules while the cell has containers. It reports whether it had to publish
// their ports again.
func (r *Runtime) RestoreFirewall(ctx context.Context) (restored bool, _ error) {
	if ids, err := r.Published(); len(ids) == 0 {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	unlock, err := lockMachine(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	return r.restoreRules(ctx)
}

// machineQueue queues a cell's own containers, so that they need not poll the file lock.
var machineQueue = semaphore.NewWeighted(1)

// lockMachine keeps apart all changes to the machine's rules. The plugins check for a rule and then add it, and list
// a chain and then delete from it, neither of which is atomic.
func lockMachine(ctx context.Context) (unlock func(), _ error) {
	if err := machineQueue.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(runDir, "lock"))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		machineQueue.Release(1)
		return nil, err
	}
	return func() {
		_ = lock.Close()
		machineQueue.Release(1)
	}, nil
}
