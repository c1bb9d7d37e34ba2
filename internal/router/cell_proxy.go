package router

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
)

// CellProxy is the router that carries a cell's own traffic to other apps. It does nothing until it is needed.
type CellProxy struct {
	ip     netip.Addr
	needed chan struct{}
	need   func()
	// running is closed once listeners is set.
	running   chan struct{}
	listeners *listeners
}

// NewCellProxy returns a proxy that will listen on ip.
func NewCellProxy(ip netip.Addr) *CellProxy {
	p := &CellProxy{ip: ip, needed: make(chan struct{}), running: make(chan struct{})}
	p.need = sync.OnceFunc(func() { close(p.needed) })
	return p
}

// Need makes the proxy start, if it has not yet.
func (p *CellProxy) Need() { p.need() }

// Run is the package's Run, without Listener and Health, and may be called once. If the proxy is not
// needed yet, it is ready at once.
func (p *CellProxy) Run(ctx context.Context, c Config) error {
	select {
	case <-p.needed:
	default:
		c.Ready()
		c.Ready = func() {}
		select {
		case <-p.needed:
		case <-c.Retire:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	c.Listener = newChanListener(p.ip)
	c.cell = p
	return Run(ctx, c)
}

// Listening returns nil if all the ports are open, and an error if one cannot be opened. Otherwise it returns a
// channel that is closed when it is worth asking again.
func (p *CellProxy) Listening(ports []int32) (later <-chan struct{}, err error) {
	p.need()
	select {
	case <-p.running:
	default:
		return p.running, nil
	}
	ls := p.listeners
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, port := range ports {
		if ls.unbound[port] != "" {
			ls.bind(port)
		}
		if why := ls.unbound[port]; why != "" {
			return nil, fmt.Errorf("the cell's proxy cannot listen on %s: %s",
				netip.AddrPortFrom(p.ip, uint16(port)), why)
		}
		if ls.open[port] == nil {
			later = ls.changed
		}
	}
	return later, nil
}
