package cell

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/platform/vitals"
)

func checkAddress(c Config) error {
	if !c.IP.IsValid() || c.IP.IsUnspecified() || c.IP.IsMulticast() {
		return fmt.Errorf("instances cannot be reached at %s; give one of this machine's addresses with --ip", c.IP)
	}
	if err := tryBind(c.IP, 0); errors.Is(err, unix.EADDRNOTAVAIL) {
		return fmt.Errorf("%s is not an address of this machine; give one that is with --ip", c.IP)
	} else if err != nil {
		return fmt.Errorf("instances cannot listen on %s: %w; give another address with --ip", c.IP, err)
	}
	for _, r := range vitals.Ephemeral() {
		if c.FirstPort <= r.GetLast() && r.GetFirst() <= c.LastPort {
			c.Log.Warn("the instances' ports overlap the ephemeral range, so an outgoing connection may take one; "+
				"change net.ipv4.ip_local_port_range",
				"ports", fmt.Sprintf("%d-%d", c.FirstPort, c.LastPort),
				"ephemeral", fmt.Sprintf("%d-%d", r.GetFirst(), r.GetLast()))
			break
		}
	}
	return nil
}

// reservation is what an instance has reserved on the cell, and the task that it is for.
type reservation struct {
	Ports  []int32 `json:"ports,omitempty"`
	Memory int64   `json:"memory"`
	Limit  int64   `json:"limit,omitzero"`
	Task   string  `json:"task,omitempty"`
}

// portClaims knows the ports of the instances that have not ended, even if nothing listens on them.
// A server that has lost commits may give those ports out again.
type portClaims struct {
	mu      sync.Mutex
	holders map[int32]string
}

// claim takes all of the ports for an instance, or returns one that another has.
func (c *portClaims) claim(id string, ports []int32) (port int32, holder string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, port := range ports {
		if holder := c.holders[port]; holder != "" {
			return port, holder
		}
	}
	for _, port := range ports {
		c.holders[port] = id
	}
	return 0, ""
}

func (c *portClaims) free(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.holders, func(_ int32, holder string) bool { return holder == id })
}

// tryBind binds as a server would, so that connections in TIME_WAIT do not count. It does not listen,
// so nobody can connect to it.
func tryBind(ip netip.Addr, port int32) error {
	ip = ip.Unmap()
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: ip.As16(), Port: int(port)})
	if ip.Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: int(port)}
	}
	// A child forked meanwhile would hold the port until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return err
	}
	return unix.Bind(fd, address)
}
