package auth

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	authorityYears  = 50
	certificateLife = 90 * 24 * time.Hour
	// clockSkew backdates certificates, for clients whose clocks run behind.
	clockSkew = 24 * time.Hour
)

// EnsureAuthority returns the cluster's certificate authority, and first creates it if the store has none.
func EnsureAuthority(ctx context.Context, writer *state.Writer) (*model.Authority, error) {
	return state.Ask(ctx, writer, func(tx *state.Tx) (*model.Authority, error) {
		if authority := tx.Authority(); authority != nil {
			return authority, nil
		}
		authority, err := newAuthority(tx.Now)
		if err == nil {
			tx.Put(authority)
		}
		return authority, err
	})
}

func newAuthority(now time.Time) (*model.Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "belay cluster authority"},
		NotBefore: now.Add(-clockSkew), NotAfter: now.AddDate(authorityYears, 0, 0),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	authority := new(model.Authority)
	authority.Certificate, err = x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	authority.Key, err = x509.MarshalECPrivateKey(key)
	return authority, err
}

// Issuer keeps the server's certificate in memory, and makes a new one halfway through its life.
type Issuer struct {
	// Authority is the certificate that clients trust.
	Authority *x509.Certificate

	key   *ecdsa.PrivateKey
	names []string
	ips   []net.IP

	mu              sync.Mutex
	current         *tls.Certificate
	issued, renewAt time.Time
}

// NewIssuer makes the issuer of a server that listens on some addresses.
func NewIssuer(authority *model.Authority, addresses []string) (*Issuer, error) {
	i := &Issuer{names: []string{apiv1.ServerName, "localhost"}}
	var err error
	i.Authority, err = x509.ParseCertificate(authority.Certificate)
	if err == nil {
		i.key, err = x509.ParseECPrivateKey(authority.Key)
	}
	if err != nil {
		return nil, fmt.Errorf("the stored certificate authority is damaged: %w", err)
	}
	// belay's own clients check only the first name. The others are for curl and its like.
	if host, err := os.Hostname(); err == nil && model.ValidateMachineName(host) == nil {
		i.names = append(i.names, host)
	}
	for _, address := range addresses {
		host, _, _ := net.SplitHostPort(address)
		if ip := net.ParseIP(host); ip != nil {
			i.ips = append(i.ips, ip)
		}
	}
	return i, nil
}

func (i *Issuer) roots() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(i.Authority)
	return pool
}

// ServerConfig is for the API. It lets a caller show that it is another server: only servers have certificates from
// the authority.
func (i *Issuer) ServerConfig() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS13,
		GetCertificate: i.Certificate,
		ClientAuth:     tls.VerifyClientCertIfGiven,
		ClientCAs:      i.roots(),
	}
}

// ClientConfig is for calls to another server of the cluster.
func (i *Issuer) ClientConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: apiv1.ServerName, RootCAs: i.roots(),
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return i.Certificate(nil) },
	}
}

// Certificate returns the present one, after renewing it if that is due.
func (i *Issuer) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	now := time.Now().Round(0) // Certificates go by the wall clock, also when that is set.
	if i.current != nil && now.Before(i.renewAt) && !now.Before(i.issued) {
		return i.current, nil
	}

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: apiv1.ServerName},
		DNSNames:    i.names,
		IPAddresses: i.ips,
		NotBefore:   now.Add(-clockSkew),
		NotAfter:    now.Add(certificateLife),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, i.Authority, key.Public(), i.key)
	if err != nil {
		return nil, err
	}
	// The chain ends with the authority, since a joining machine knows only its fingerprint.
	i.current = &tls.Certificate{Certificate: [][]byte{leaf, i.Authority.Raw}, PrivateKey: key}
	i.issued = now
	i.renewAt = now.Add(certificateLife / 2)
	return i.current, nil
}
