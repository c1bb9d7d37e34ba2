// Package client is the only way from a cell, a router or the CLI to a server. It trusts a server only
// if its certificate leads to the authority that the token names, and disconnects from one that has gone silent.
//
// It may import the generated API, but nothing of the server.
package client

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/apiv1/token"
)

// Client calls a cluster with one token.
type Client struct {
	Cluster  apiv1.ClusterServiceClient
	Machines apiv1.MachineServiceClient
	Cells    apiv1.CellServiceClient
	Routers  apiv1.RouterServiceClient
	Sources  apiv1.SourceServiceClient
	Overview apiv1.OverviewServiceClient

	transport *http.Transport
}

// New prepares a client. It connects at the first call.
func New(config Config) (*Client, error) {
	if len(config.Addresses) == 0 {
		return nil, errors.New("no server address is given")
	}
	bearer, err := token.Parse(config.Token)
	if err != nil {
		return nil, err
	}
	dialer, err := newDialer(config.Addresses, bearer.Authority)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialTLSContext:     dialer.dial,
		Protocols:          new(http.Protocols),
		DisableCompression: true,
		IdleConnTimeout:    time.Minute, // Close leaves a connection whose last call is still ending.
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: apiv1.CellHeartbeat + time.Second,
			PingTimeout:     4 * time.Second,
		},
	}
	transport.Protocols.SetHTTP2(true)

	web := &http.Client{Transport: authorizer{next: transport, header: "Bearer " + bearer.Text()}}
	base := "https://" + apiv1.ServerName
	plain := connect.WithAcceptCompression("gzip", nil, nil)
	return &Client{
		Cluster:   apiv1.NewClusterServiceClient(web, base, plain),
		Machines:  apiv1.NewMachineServiceClient(web, base, plain),
		Cells:     apiv1.NewCellServiceClient(web, base, plain),
		Routers:   apiv1.NewRouterServiceClient(web, base, plain),
		Sources:   apiv1.NewSourceServiceClient(web, base, plain),
		Overview:  apiv1.NewOverviewServiceClient(web, base, plain),
		transport: transport,
	}, nil
}

// Close drops the connections that no call is using.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

type authorizer struct {
	next   http.RoundTripper
	header string
}

func (a authorizer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", a.header)
	return a.next.RoundTrip(request)
}

// Explain describes the error of a call to a person, without the protocol's codes.
func Explain(err error) string {
	if unreachable, ok := errors.AsType[*UnreachableError](err); ok {
		return unreachable.Error()
	}
	failure, ok := errors.AsType[*connect.Error](err)
	switch {
	case !ok:
		return err.Error()
	case connect.IsWireError(failure):
		return failure.Message()
	case errors.Is(err, context.DeadlineExceeded):
		return "the server did not answer in time"
	case errors.Is(err, ErrSilent):
		return ErrSilent.Error()
	default:
		// The last words say what happened; those before them name layers of the protocol.
		causes := strings.Split(failure.Message(), ": ")
		return "the connection to the server broke: " + causes[len(causes)-1]
	}
}
