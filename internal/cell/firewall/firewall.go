// Package firewall keeps machines outside the cluster from a cell's instances.
//
// Each cell has one nftables table, for as long as it has an instance to guard. The table is the kernel's, so it
// outlasts the agent. It only ever drops, and only the first packet of a connection: it opens nothing that another
// firewall has closed, never touches a reply, and needs no connection tracking.
//
// It knows nothing of the API.
package firewall

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
)

// Config says whose instances are guarded, and who may call them besides the cluster's machines.
type Config struct {
	// Owner is the cell's folder, which tells its table from that of any other.
	Owner string
	// Links is a folder that the machine's cells share, and that does not outlast a boot.
	Links string
	IP    netip.Addr
	// Subnet has the containers' own addresses.
	Subnet    netip.Prefix
	AllowFrom []netip.Prefix
}

// Instance is what one instance needs guarded.
type Instance struct {
	Ports     []int32 `json:"ports,omitempty"`
	Contained bool    `json:"contained,omitzero"`
}

// Firewall is what a cell's table should hold. Its setters only record that, and Apply tells the kernel.
type Firewall struct {
	mu        sync.Mutex
	instances map[string]Instance
	peers     peerState
	// peers4 and peers6 are replaced, never changed.
	peers4, peers6 keys

	// applying is held for each exchange with the kernel. Instances that start meanwhile share the next.
	applying sync.Mutex
	table    table
}

type peerState int

const (
	// peersUnknown leaves the table as an earlier agent made it.
	peersUnknown peerState = iota
	peersListed
	// peersUnlisted lets everyone in, since the routers cannot be told from other callers.
	peersUnlisted
)

// New touches nothing.
func New(c Config) *Firewall {
	owner := sha256.Sum256([]byte(c.Owner))
	return &Firewall{
		instances: map[string]Instance{},
		table:     table{Config: c, name: fmt.Sprintf("belay-%x", owner[:4])},
	}
}

// Check says why this process could not guard an instance. It changes nothing.
func Check() error {
	t := table{name: "belay-check", Config: Config{IP: netip.IPv6Loopback()}}
	defer t.disconnect()
	err := t.dryRun()
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrPermission) && os.Geteuid() != 0:
		return errors.New("it does not run as root")
	case errors.Is(err, os.ErrPermission):
		return errors.New("it lacks the capability CAP_NET_ADMIN")
	default:
		return fmt.Errorf("its kernel lacks nftables or the socket match of Linux 5.10 (%w)", err)
	}
}

// Add records an instance to guard.
func (f *Firewall) Add(id string, instance Instance) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.instances[id] = instance
}

// Remove undoes Add, and reports whether there was anything to undo.
func (f *Firewall) Remove(id string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, had := f.instances[id]
	delete(f.instances, id)
	return had
}

// SetPeers gives the addresses of the cluster's machines.
func (f *Firewall) SetPeers(addresses []netip.Addr) {
	var peers4, peers6 []string
	for _, address := range addresses {
		if address.Is4() {
			peers4 = append(peers4, string(address.AsSlice()))
		} else {
			peers6 = append(peers6, string(address.AsSlice()))
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.peers = peersListed
	f.peers4 = keysOf(peers4)
	f.peers6 = keysOf(peers6)
}

// AllowAll turns the filter off until the next SetPeers.
func (f *Firewall) AllowAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.peers = peersUnlisted
}

// Apply returns once the kernel has all that was recorded before the call.
func (f *Firewall) Apply() error {
	f.applying.Lock()
	defer f.applying.Unlock()
	wanted, known := f.wanted()
	if !known {
		return nil
	}
	return f.table.apply(wanted)
}

// Inspect reports whether something else has changed the table. The next Apply then makes it anew.
func (f *Firewall) Inspect() (damaged bool) {
	f.applying.Lock()
	defer f.applying.Unlock()
	return f.table.forgetIfDamaged()
}

// Close leaves the table in force.
func (f *Firewall) Close() {
	f.applying.Lock()
	defer f.applying.Unlock()
	f.table.disconnect()
}

// wanted is nil if there should be no table.
func (f *Firewall) wanted() (_ *contents, known bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.instances) == 0 || f.peers == peersUnlisted {
		return nil, true
	}
	var ports []string
	wanted := new(contents)
	for _, instance := range f.instances {
		wanted.subnet = wanted.subnet || instance.Contained
		for _, port := range instance.Ports {
			ports = append(ports, string(binary.BigEndian.AppendUint16(nil, uint16(port))))
		}
	}
	wanted.sets = map[string]keys{portSet: keysOf(ports), peerSet4: f.peers4, peerSet6: f.peers6}
	return wanted, f.peers == peersListed
}

// contents is the part of a table that changes.
type contents struct {
	sets map[string]keys
	// subnet says that the containers' subnet is guarded. Without containers it may be another network's.
	subnet bool
}

// keys are the elements of a set, in the kernel's bytes, sorted and distinct.
type keys []string

func keysOf(all []string) keys {
	slices.Sort(all)
	return slices.Compact(all)
}

func (k keys) without(others keys) (rest keys) {
	for _, key := range k {
		for len(others) > 0 && others[0] < key {
			others = others[1:]
		}
		if len(others) == 0 || others[0] != key {
			rest = append(rest, key)
		}
	}
	return rest
}
