package bbs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/belay-run/belay/test/cluster"
)

// authority signs certificates. All have the same name, so a client offers its certificate to any server.
type authority struct {
	t    *testing.T
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	file string
}

func newAuthority(t *testing.T) *authority {
	t.Helper()
	a := &authority{t: t}
	a.cert, a.key = a.sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "authority"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	a.file = a.write("CERTIFICATE", a.cert.Raw)
	return a
}

// issue returns the files of a certificate that serves for both ends of a connection.
func (a *authority) issue(ip string) (certFile, keyFile string) {
	a.t.Helper()
	cert, key := a.sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: ip},
		IPAddresses: []net.IP{net.ParseIP(ip)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	must(a.t, err)
	return a.write("CERTIFICATE", cert.Raw), a.write("PRIVATE KEY", encoded)
}

func (a *authority) sign(template *x509.Certificate) (*x509.Certificate, *ecdsa.PrivateKey) {
	a.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(a.t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	parent, signer := a.cert, a.key
	if parent == nil {
		parent, signer = template, key
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	must(a.t, err)
	cert, err := x509.ParseCertificate(encoded)
	must(a.t, err)
	return cert, key
}

func (a *authority) write(kind string, content []byte) string {
	a.t.Helper()
	path := filepath.Join(a.t.TempDir(), "file.pem")
	must(a.t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600))
	return path
}

func TestAClientWithoutATrustedCertificateGetsNothing(t *testing.T) {
	s := newSite(t)
	must(t, s.client.UpsertDomain(log, trace, domain, 0))

	stranger := s.clientOf(newAuthority(t))
	equal(t, "a stranger's ping", stranger.Ping(log, trace), false)
	if err := stranger.UpsertDomain(log, trace, "theirs", 0); err == nil {
		t.Error("a stranger's write was accepted")
	}

	roots := x509.NewCertPool()
	roots.AddCert(s.authority.cert)
	anonymous := &http.Client{
		Timeout:   cluster.Patience,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}},
	}
	if response, err := anonymous.Post(s.url+"/v1/domains/list", "application/x-protobuf", nil); err == nil {
		response.Body.Close()
		t.Errorf("a client with no certificate got the status %s", response.Status)
	}

	domains, err := s.client.Domains(log, trace)
	must(t, err)
	equal(t, "the domains", domains, []string{domain})
}
