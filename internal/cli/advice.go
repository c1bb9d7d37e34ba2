package cli

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"syscall"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/client"
)

// withAdvice adds what to do next, if the fault is in the connection or the token and not in the request.
func withAdvice(err error) error {
	switch {
	case errors.Is(err, client.ErrOtherCluster):
		return advise(err, "Set BELAY_CONFIG to the client.yaml in this server's data folder.")
	case connect.CodeOf(err) == connect.CodeUnauthenticated:
		return advise(err, "Set BELAY_CONFIG to a client.yaml from `belay token create --config`, "+
			"or to the one in the server's data folder.")
	case outOfDateCertificate(err) != nil:
		return advise(err, "Check the clocks of this machine and the server. `belay doctor` says more.")
	case unreachable(err):
		return advise(err, adviceToReach(err))
	default:
		return err
	}
}

// advise adds what to do next to the error of a call. It does not wrap err, since client.Explain would
// look through the advice.
func advise(err error, advice string) error {
	return errors.New(client.Explain(err) + "\n" + advice)
}

func unreachable(err error) bool {
	_, ok := errors.AsType[*client.UnreachableError](err)
	return ok
}

// outOfDateCertificate returns the certificate in the server's chain that has expired or is not valid yet, or nil.
func outOfDateCertificate(err error) *x509.Certificate {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return invalid.Cert
	}
	return nil
}

// adviceToReach says what to do when no server could be reached. It advises `belay up` only for a server on this
// machine, since anywhere else that starts a new, empty cluster.
func adviceToReach(err error) string {
	const others = "If the cluster has another server, add its address to the client.yaml. " +
		"Apps on other machines run on meanwhile."
	failure, _ := errors.AsType[*client.UnreachableError](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	remote := slices.ContainsFunc(failure.Addresses, func(address string) bool {
		host, _, _ := net.SplitHostPort(address)
		return host != "localhost" && !net.ParseIP(host).IsLoopback()
	})
	switch {
	case !remote && errors.Is(err, context.DeadlineExceeded):
		return "The server on this machine takes connections and does not answer. See its log, and restart it."
	case !remote:
		return "Start one with `belay up`, or set BELAY_CONFIG to the client.yaml of one that runs."
	case errors.Is(err, syscall.ECONNREFUSED):
		return "Its machine is up, and no server listens there. Start belay on that machine, " +
			"with the data folder that it had.\n" + others
	case unresolved:
		return "Check the name under `addresses` in the client.yaml, and this machine's DNS."
	default:
		return "Its machine is down or frozen, or a firewall or the network is in the way. " +
			"If the machine is lost, bring the server back on another with `belay restore`.\n" + others
	}
}
