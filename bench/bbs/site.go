package bbs

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/bench/rig"
)

// site is a database, a server on it, and a client of that.
type site struct {
	database *rig.Postgres
	server   *rig.Daemon
	client   *client
}

func (s *site) start(ctx context.Context, r rig.Rig) error {
	var err error
	s.database, err = rig.StartPostgres(ctx)
	if err != nil {
		return err
	}
	identity := filepath.Join(r.Dir, "identity.pem")
	config, err := newIdentity(identity)
	if err != nil {
		return err
	}
	var api, bbs string
	for _, address := range []*string{&api, &bbs} {
		*address, err = rig.FreeAddress(ctx)
		if err != nil {
			return err
		}
	}
	s.client = newClient(bbs, config)
	s.server, err = r.Start(ctx, filepath.Join(r.Dir, "server.log"),
		"server", "--data-dir", filepath.Join(s.database.Dir, "server"), "--db", s.database.URL,
		"--api", api, "--bbs", bbs, "--bbs-ca", identity, "--bbs-cert", identity, "--bbs-key", identity)
	return err
}

func (s *site) stop(ctx context.Context) error {
	if s.server != nil {
		s.client.http.CloseIdleConnections()
		s.server.Stop(os.Interrupt)
	}
	if s.database == nil {
		return nil
	}
	return s.database.Stop(ctx)
}

func (s *site) usage() (used usage, err error) {
	for i, pid := range []int{os.Getpid(), s.server.PID()} {
		used[i], err = rig.CPU(pid)
		if err != nil {
			return used, err
		}
	}
	lock, err := os.ReadFile(filepath.Join(s.database.Dir, "data", "postmaster.pid"))
	if err != nil {
		return used, err
	}
	postmaster, _, _ := strings.Cut(string(lock), "\n")
	children, err := os.ReadFile(filepath.Join("/proc", postmaster, "task", postmaster, "children"))
	for child := range strings.FieldsSeq(string(children)) {
		pid, _ := strconv.Atoi(child)
		if cpu, err := rig.CPU(pid); err == nil { // It may have ended since.
			used[2] += cpu
		}
	}
	return used, err
}

// newIdentity writes a key and a certificate that is its own authority and serves both ends, and returns the client's
// end.
func newIdentity(path string) (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(1, 0, 0),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	file := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	config := &tls.Config{
		RootCAs:      x509.NewCertPool(),
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
	}
	config.RootCAs.AppendCertsFromPEM(file)
	return config, os.WriteFile(path, file, 0o600)
}
