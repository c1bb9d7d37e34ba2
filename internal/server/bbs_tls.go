package server

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"

	"github.com/belay-run/belay/internal/platform/textfile"
)

// BBS is where and how a server offers Diego's BBS API.
type BBS struct {
	// Listener is closed by Run once it serves.
	Listener net.Listener
	TLS      *MutualTLS
}

// MutualTLS is the BBS API's certificate, and the authority whose clients it lets in.
type MutualTLS struct {
	certificate tls.Certificate
	authority   []byte
}

// LoadMutualTLS reads three PEM files.
func LoadMutualTLS(caFile, certFile, keyFile string) (*MutualTLS, error) {
	var pems [3][]byte
	for i, path := range []string{caFile, certFile, keyFile} {
		data, err := textfile.Read(path)
		if err != nil {
			return nil, err
		}
		pems[i] = data
	}
	if !x509.NewCertPool().AppendCertsFromPEM(pems[0]) {
		return nil, fmt.Errorf("%s holds no certificate in PEM", caFile)
	}
	certificate, err := tls.X509KeyPair(pems[1], pems[2])
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a certificate and its key in PEM: %w", certFile, keyFile, err)
	}
	return &MutualTLS{certificate, pems[0]}, nil
}

// serverTLS allows TLS 1.2, since Diego's clients may have no other.
func (m *MutualTLS) serverTLS() *tls.Config {
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(m.authority)
	return &tls.Config{
		MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{m.certificate},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients,
	}
}

// clientTLS is for completion callbacks, whose receivers may ask for the certificate in turn. A leader with
// the API off still makes the callbacks of the tasks that came through other servers.
func (b *BBS) clientTLS() *tls.Config {
	if b == nil {
		return &tls.Config{MinVersion: tls.VersionTLS12}
	}
	m := b.TLS
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(m.authority)
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{m.certificate}, RootCAs: roots}
}
