package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
)

const defaultDashboardAddress = "127.0.0.1:7480"

// dashboardSite is where a dashboard listens, and under which names browsers find it.
type dashboardSite struct {
	listen, url, certFile, keyFile string

	// These are set by check.
	listenHost  string
	public      url.URL
	certificate *tls.Certificate
}

// check parses the flags, and refuses those that would have tokens cross a network in the clear.
func (d *dashboardSite) check() error {
	var err error
	d.listenHost, _, err = net.SplitHostPort(cmp.Or(d.listen, defaultDashboardAddress))
	if err != nil {
		return Usagef("--listen %q is not a host and a port, such as %s", d.listen, defaultDashboardAddress)
	}
	if d.url != "" {
		public, err := url.Parse(strings.TrimSuffix(d.url, "/"))
		if err != nil || !isOrigin(public) {
			return Usagef("--url %q is not a scheme and a host, such as https://belay.example.com", d.url)
		}
		d.public = *public
	}
	address, _ := netip.ParseAddr(d.listenHost)
	switch {
	case (d.certFile == "") != (d.keyFile == ""):
		return Usagef("--tls-cert and --tls-key go together")
	case d.certFile != "":
		certificate, err := tls.LoadX509KeyPair(d.certFile, d.keyFile)
		if err != nil {
			return fmt.Errorf("cannot use --tls-cert and --tls-key: %w", err)
		}
		d.certificate = &certificate
	case !address.IsLoopback() && d.listenHost != "localhost" && d.public.Scheme != "https":
		return Usagef("on %s tokens would cross the network in the clear; "+
			"give --tls-cert and --tls-key, or the https --url of a proxy in front", d.listen)
	}
	return nil
}

// isOrigin reports whether a URL has only a web scheme and a host.
func isOrigin(u *url.URL) bool {
	web := u.Scheme == "http" || u.Scheme == "https"
	return web && u.Hostname() != "" && *u == url.URL{Scheme: u.Scheme, Host: u.Host}
}

// hasHost reports whether a host name is one of the site's.
func (d *dashboardSite) hasHost(host string) bool {
	named := strings.EqualFold(host, d.public.Hostname()) || strings.EqualFold(host, d.listenHost)
	certified := d.certificate != nil && d.certificate.Leaf.VerifyHostname(host) == nil
	return host != "" && (named || certified)
}

// open listens, and returns the URL to give to people.
func (d *dashboardSite) open() (net.Listener, string, error) {
	listener, err := net.Listen("tcp", cmp.Or(d.listen, defaultDashboardAddress))
	if d.listen == "" && d.url == "" && errors.Is(err, syscall.EADDRINUSE) {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --listen", err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	base := url.URL{Scheme: "http", Host: net.JoinHostPort(d.host(), port)}
	if d.certificate != nil {
		base.Scheme = "https"
		listener = tls.NewListener(listener, &tls.Config{
			Certificates: []tls.Certificate{*d.certificate},
			MinVersion:   tls.VersionTLS12,
			NextProtos:   []string{"h2", "http/1.1"},
		})
	}
	return listener, cmp.Or(d.public.String(), base.String()), nil
}

// host is the one that it listens on, unless the certificate is for another.
func (d *dashboardSite) host() string {
	if d.certificate == nil || d.certificate.Leaf.VerifyHostname(d.listenHost) == nil {
		return d.listenHost
	}
	leaf := d.certificate.Leaf
	if i := slices.IndexFunc(leaf.DNSNames, func(name string) bool { return !strings.HasPrefix(name, "*") }); i >= 0 {
		return leaf.DNSNames[i]
	}
	if len(leaf.IPAddresses) > 0 {
		return leaf.IPAddresses[0].String()
	}
	name, _ := os.Hostname()
	return cmp.Or(d.listenHost, name)
}
