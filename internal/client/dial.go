package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/apiv1/token"
)

const (
	dialTimeout   = 12 * time.Second
	dialHeadStart = 300 * time.Millisecond
)

// ErrOtherCluster says that a server's certificate does not lead to the token's authority.
var ErrOtherCluster = errors.New("it belongs to another cluster than this token does")

// UnreachableError says that no server could be reached, so the call was never sent.
type UnreachableError struct {
	Addresses []string
	Causes    []error
}

func (e *UnreachableError) Error() string {
	parts := make([]string, len(e.Causes))
	for i, cause := range e.Causes {
		if op, ok := errors.AsType[*net.OpError](cause); ok {
			cause = op.Err
		}
		if errors.Is(cause, context.DeadlineExceeded) {
			cause = errors.New("it does not answer")
		}
		parts[i] = fmt.Sprintf("%s: %v", e.Addresses[i], cause)
	}
	return "cannot reach a server at " + strings.Join(parts, "; at ")
}

func (e *UnreachableError) Unwrap() []error { return e.Causes }

type dialer struct {
	addresses []string
	tls       tls.Dialer
	// next moves on with each dial: the need for a new connection means that the last server failed.
	next atomic.Uint32
}

func newDialer(addresses []string, authority string) (*dialer, error) {
	for _, address := range addresses {
		if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" {
			return nil, fmt.Errorf("the server address %q is not a host and a port, such as 10.0.0.1:7400", address)
		}
	}
	return &dialer{addresses: addresses, tls: tls.Dialer{Config: &tls.Config{
		MinVersion:         tls.VersionTLS13,
		ServerName:         apiv1.ServerName,
		NextProtos:         []string{"h2"},
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection checks the chain, against the token's authority.
		VerifyConnection:   func(s tls.ConnectionState) error { return verify(s.PeerCertificates, authority) },
	}}}, nil
}

// dial tries the addresses in turn, and gives each a head start on the next rather than its whole timeout:
// a frozen server takes a connection, and then says nothing.
func (d *dialer) dial(ctx context.Context, _, _ string) (winner net.Conn, _ error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	type attempt struct {
		address string
		conn    net.Conn
		err     error
	}
	attempts := make(chan attempt)
	var failure UnreachableError
	first := int(d.next.Add(1) - 1)
	var started, pending int
	for pending > 0 || winner == nil && started < len(d.addresses) {
		var headStart <-chan time.Time
		if winner == nil && started < len(d.addresses) {
			address := d.addresses[(first+started)%len(d.addresses)]
			started++
			pending++
			headStart = time.After(dialHeadStart)
			go func() {
				conn, err := d.tls.DialContext(ctx, "tcp", address)
				attempts <- attempt{address, conn, err}
			}()
		}
		select {
		case <-headStart:
		case a := <-attempts:
			pending--
			switch {
			case a.err != nil:
				failure.add(a.address, a.err)
			case winner == nil:
				winner = a.conn
				cancel()
			default:
				_ = a.conn.Close()
			}
		}
	}
	if winner == nil {
		return nil, &failure
	}
	return winner, nil
}

func (e *UnreachableError) add(address string, cause error) {
	if errors.Is(cause, io.EOF) {
		// The protocol would take an EOF for the end of an answer, and lose the fact that nothing was sent.
		cause = errors.New("it closed the connection at once")
	}
	e.Addresses = append(e.Addresses, address)
	e.Causes = append(e.Causes, cause)
}

// verify checks a chain that ends with the authority's own certificate, which is how a server sends it.
func verify(chain []*x509.Certificate, authority string) error {
	root := chain[len(chain)-1]
	if token.Fingerprint(root.Raw) != authority {
		return ErrOtherCluster
	}
	roots := x509.NewCertPool()
	roots.AddCert(root)
	_, err := chain[0].Verify(x509.VerifyOptions{DNSName: apiv1.ServerName, Roots: roots})
	return err
}
