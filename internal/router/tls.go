package router

import (
	"bytes"
	"crypto/tls"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

// certStore holds the certificates and the ACME challenges, by the hosts of routes. They are only ever in memory.
type certStore struct {
	log *slog.Logger

	// Only the goroutine that applies messages writes, so it reads without the lock.
	mu    sync.RWMutex
	hosts map[string]*hostCert
	// firstAddress is the lowest of the hosts that are IP addresses, if there is one.
	firstAddress string
}

// hostCert is the certificate and the challenge of one host. It never changes.
type hostCert struct {
	*apiv1.SecureHost
	// pair is nil while there is only a challenge.
	pair *tls.Certificate
}

func newCertStore(log *slog.Logger) *certStore {
	return &certStore{log: log, hosts: map[string]*hostCert{}}
}

func (s *certStore) apply(m *apiv1.WatchRoutesResponse) {
	if !m.GetComplete() && len(m.GetSecureHosts())+len(m.GetRemovedSecureHosts()) == 0 {
		return
	}
	next := map[string]*hostCert{}
	if !m.GetComplete() {
		next = maps.Clone(s.hosts)
	}
	for _, host := range m.GetRemovedSecureHosts() {
		delete(next, host)
	}
	for _, sent := range m.GetSecureHosts() {
		next[sent.GetHost()] = &hostCert{sent, s.keyPair(sent)}
	}
	var firstAddress string
	for host := range next {
		if model.IsAddress(host) && (firstAddress == "" || host < firstAddress) {
			firstAddress = host
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.hosts = next
	s.firstAddress = firstAddress
}

func (s *certStore) keyPair(sent *apiv1.SecureHost) *tls.Certificate {
	if len(sent.GetChain()) == 0 {
		return nil
	}
	var last *tls.Certificate
	if old := s.hosts[sent.GetHost()]; old != nil {
		last = old.pair
		if bytes.Equal(old.GetChain(), sent.GetChain()) {
			return last
		}
	}
	pair, err := tls.X509KeyPair(sent.GetChain(), sent.GetKey())
	if err != nil {
		s.log.Error("the router cannot use a certificate that the server accepted",
			"host", sent.GetHost(), "error", err)
		return last
	}
	return &pair
}

// lookup finds the host whose certificate a name gets: its own, or else its wildcard's. It may return nil.
func (s *certStore) lookup(name string) *hostCert {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.hosts) == 0 {
		return nil
	}
	found := s.hosts[name]
	label, parent, _ := strings.Cut(name, ".")
	if (found == nil || found.pair == nil) && label != "" {
		found = s.hosts["*."+parent]
	}
	if found == nil || found.pair == nil {
		return nil
	}
	return found
}

// hostWithoutSNI returns the host for a client that sent no server name, as a client of an IP address does. Behind
// address translation, that is not the address at which the connection arrived.
func (s *certStore) hostWithoutSNI(local net.Addr) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	host := hostName(local.String())
	if s.hosts[host] == nil && s.firstAddress != "" {
		return s.firstAddress
	}
	return host
}

// challenge returns a host's pending ACME challenge. Both results are empty if it has none.
func (s *certStore) challenge(host string) (token, keyAuthorization string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if found := s.hosts[host]; found != nil {
		return found.GetChallengeToken(), found.GetKeyAuthorization()
	}
	return "", ""
}

// tlsConfig gives a host without a certificate the alert unrecognized_name, and never another host's.
func (f *frontend) tlsConfig() *tls.Config {
	challenges := &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{acmez.ACMETLS1Protocol}, SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			host := hostName(hello.ServerName)
			_, answer := f.certs.challenge(host)
			if answer == "" {
				return nil, nil
			}
			return acmez.TLSALPN01ChallengeCert(acme.Challenge{
				Identifier:       acme.Identifier{Type: "dns", Value: host},
				KeyAuthorization: answer,
			})
		},
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"},
		// Of TLS 1.2's, those that HTTP/2 allows.
		CipherSuites: []uint16{
			tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
			tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
			tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
			tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
		},
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			f.awaitTable()
			if slices.Equal(hello.SupportedProtos, challenges.NextProtos) {
				return challenges, nil
			}
			return nil, nil
		},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			name := hostName(hello.ServerName)
			if name == "" {
				name = f.certs.hostWithoutSNI(hello.Conn.LocalAddr())
			}
			if host := f.certs.lookup(name); host != nil {
				return host.pair, nil
			}
			return nil, nil
		},
	}
}
