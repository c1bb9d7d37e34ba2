package container

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/jsonfile"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

// This file relays a container's DNS queries to name servers that only the machine can reach, as Docker does. The
// relay listens inside the container's network and asks from the machine's. So no firewall is in its way, and a
// resolver that serves only its own machine answers it.

const (
	dnsPort = 53
	// maxQueries is how many queries, and TCP connections, a container may have at once. A further query fails.
	maxQueries = 256
	queryTime  = 4 * time.Second
	// relayFile is a file in the state folder of a container that has a relay. It names its first process.
	relayFile = "dns"
)

// relayDNS starts a container's relay, and saves what later agents need to start it again.
func relayDNS(c process.Container) error {
	if err := jsonfile.Write(filepath.Join(c.Dir, relayFile), c.Init); err != nil {
		return err
	}
	return startRelay(c.Init)
}

// ResumeDNS starts the relays of the containers that an earlier agent has made.
func (r *Runtime) ResumeDNS() error {
	ids, err := r.Published()
	for _, id := range ids {
		err = errors.Join(err, r.resumeDNS(id))
	}
	return err
}

func (r *Runtime) resumeDNS(id string) error {
	var first process.Identity
	err := jsonfile.Read(filepath.Join(r.stateDir(id), relayFile), &first)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := startRelay(first); err != nil && first.Alive() {
		return fmt.Errorf("container %s: %w", id, err)
	}
	return nil
}

// startRelay serves a container until its first process ends, since open sockets would keep its network alive. A relay
// lasts as long as this process, not its agent, so that an upgrade leaves no gap.
func startRelay(first process.Identity) error {
	packets, listener, err := listenInside(first)
	if err != nil {
		return err
	}
	handler := make(dnsRelay, maxQueries)
	for _, server := range []*dns.Server{
		{PacketConn: packets, Handler: handler, UDPSize: dns.DefaultMsgSize},
		{Listener: netutil.LimitListener(listener, maxQueries), Handler: handler},
	} {
		go func() { _ = server.ActivateAndServe() }() // It ends when its socket is closed.
	}
	go func() {
		_ = first.AwaitExit(context.Background())
		_, _ = packets.Close(), listener.Close()
	}()
	return nil
}

// listenInside opens the DNS port on the loopback of a process's network.
func listenInside(first process.Identity) (packets net.PacketConn, listener net.Listener, _ error) {
	config := net.ListenConfig{Control: sharePort}
	address := netip.AddrPortFrom(localhost, dnsPort).String()
	err := first.InNetwork(func() (err error) {
		packets, err = config.ListenPacket(context.Background(), "udp4", address)
		if err != nil {
			return err
		}
		listener, err = config.Listen(context.Background(), "tcp4", address)
		if err != nil {
			_ = packets.Close()
		}
		return err
	})
	return packets, listener, err
}

// sharePort lets the next agent listen while this one still does.
func sharePort(_, _ string, conn syscall.RawConn) error {
	var own error
	err := conn.Control(func(fd uintptr) { own = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	return errors.Join(err, own)
}

// dnsRelay holds a token for each query that is under way.
type dnsRelay chan struct{}

func (d dnsRelay) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	answer := new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
	select {
	case d <- struct{}{}:
		answer = forwardQuery(query, w.LocalAddr().Network(), answer)
		<-d
	default:
	}
	_ = w.WriteMsg(answer) // The client tries again.
}

// forwardQuery tries the machine's name servers in turn, as they are now. It returns failure if none has an answer.
func forwardQuery(query *dns.Msg, network string, failure *dns.Msg) *dns.Msg {
	own, _ := os.ReadFile(machineResolvConf)
	client := dns.Client{Net: network, Timeout: queryTime}
	for _, server := range parseResolvConf(string(own)).servers {
		answer, _, err := client.Exchange(query, netip.AddrPortFrom(server, dnsPort).String())
		if err == nil && answer.Rcode != dns.RcodeServerFailure && answer.Rcode != dns.RcodeRefused {
			answer.Compress = true // Otherwise it may outgrow the client's buffer.
			return answer
		}
	}
	return failure
}
