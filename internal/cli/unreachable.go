package cli

import (
	"context"
	"errors"
	"net"
	"slices"
	"syscall"

	"github.com/belay-run/belay/internal/client"
)

// adviceToReach says what to do when no server could be reached. It advises `belay up` only for a server on this
// machine, since anywhere else that starts a new, empty cluster.
func adviceToReach(err error) string {
	const others = "If the cluster has another server, add its address to the client.yaml. " +
		"Apps on other machines run on meanwhile."
	failure, _ := errors.AsType[*client.UnreachableError](err)
	_, unnamed := errors.AsType[*net.DNSError](err)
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
	case unnamed:
		return "Check the name under `addresses` in the client.yaml, and this machine's DNS."
	default:
		return "Its machine is down or frozen, or a firewall or the network is in the way. " +
			"If the machine is lost, bring the server back on another with `belay restore`.\n" + others
	}
}
