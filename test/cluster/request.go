package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/belay-run/belay/test/app/steer"
)

// Transport takes every request to this daemon's router, whatever its URL's host.
func (d *Daemon) Transport() *http.Transport { return d.c.TransportTo(d.HTTP) }

// TransportTo takes every request to an address.
func (c *Cluster) TransportTo(address string) *http.Transport {
	transport := &http.Transport{
		MaxIdleConnsPerHost: 16,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}
	c.t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// SecureTransport takes every https:// request to this daemon's router, over HTTP/1.1, and trusts some roots.
func (d *Daemon) SecureTransport(roots *x509.CertPool) *http.Transport {
	transport := d.c.TransportTo(d.HTTPS)
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	return transport
}

// SecureURL is URL with https://.
func (a App) SecureURL(path string) string { return "https" + strings.TrimPrefix(a.URL(path), "http") }

// StatusError is an answer other than 200.
type StatusError struct {
	Code int
	Body string
}

func (e *StatusError) Error() string { return fmt.Sprintf("status %d: %s", e.Code, e.Body) }

// Call sends one request, and decodes the JSON that answers it. Any goroutine may use it.
func Call[T any](transport http.RoundTripper, method, url string, body []byte) (T, error) {
	var answer T
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var attempts atomic.Int32
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { attempts.Add(1) }})
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return answer, err
	case attempts.Load() > 1:
		// Go's client repeats some requests in silence, which would hide the router's fault.
		return answer, errors.New("the connection to the router broke, and the client sent the request again")
	case response.StatusCode != http.StatusOK:
		return answer, &StatusError{response.StatusCode, string(bytes.TrimSpace(text))}
	}
	return answer, json.Unmarshal(text, &answer)
}

// Get asks the test app through this daemon's router, and it must answer.
func (d *Daemon) Get(url string) steer.Answer {
	d.c.t.Helper()
	answer, err := Call[steer.Answer](d.Transport(), http.MethodGet, url, nil)
	if err != nil {
		d.c.t.Fatalf("GET %s through %s: %v", url, d.Name, err)
	}
	return answer
}

// Refuses sends a GET that this daemon's router must answer with a status, and returns the text.
func (d *Daemon) Refuses(url string, code int) string {
	d.c.t.Helper()
	answer, err := Call[steer.Answer](d.Transport(), http.MethodGet, url, nil)
	refusal, ok := errors.AsType[*StatusError](err)
	if !ok || refusal.Code != code {
		d.c.t.Fatalf("GET %s through %s: want status %d, got the error %v and an answer from %q",
			url, d.Name, code, err, answer.App)
	}
	return refusal.Body
}
