package bbs

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/bench/rig"
)

// site is a database, a server on it, and a client of that.
type site struct {
	dir    string
	server *rig.Daemon
	client *client
}

func (s *site) start(ctx context.Context, r rig.Rig) error {
	database, err := s.postgres(ctx, "start")
	if err != nil {
		return err
	}
	synced, err := s.postgres(ctx, "sql", `SELECT current_setting('fsync'), current_setting('synchronous_commit')`)
	if err != nil {
		return err
	}
	if synced != "on|on" {
		return fmt.Errorf("PostgreSQL's fsync and synchronous_commit must be on, and are %s", synced)
	}
	// Otherwise the first commits would wait for the new database's own files.
	if err := exec.CommandContext(ctx, "sync", "--file-system", s.dir).Run(); err != nil {
		return fmt.Errorf("sync: %w", err)
	}

	identity := filepath.Join(r.Dir, "identity.pem")
	config, err := newIdentity(identity)
	if err != nil {
		return err
	}
	var api, bbs string
	for _, address := range []*string{&api, &bbs} {
		if *address, err = rig.FreeAddress(ctx); err != nil {
			return err
		}
	}
	s.client = newClient(bbs, config)
	s.server, err = r.Start(ctx, filepath.Join(r.Dir, "server.log"), "server", "--data-dir", filepath.Join(s.dir, "server"), "--db", database,
		"--api", api, "--bbs", bbs, "--bbs-ca", identity, "--bbs-cert", identity, "--bbs-key", identity)
	return err
}

func (s *site) stop(ctx context.Context) error {
	if s.server != nil {
		s.client.http.CloseIdleConnections()
		s.server.Stop(os.Interrupt)
	}
	_, err := s.postgres(context.WithoutCancel(ctx), "stop")
	return err
}

func (s *site) postgres(ctx context.Context, action string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, "scripts/postgres", append([]string{action, s.dir}, args...)...)
	var complaint bytes.Buffer
	command.Stderr = &complaint
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/postgres %s: %w: %s", action, err, bytes.TrimSpace(complaint.Bytes()))
	}
	return string(bytes.TrimSpace(out)), nil
}

func (s *site) usage() (used usage, err error) {
	for i, pid := range []int{os.Getpid(), s.server.PID()} {
		if used[i], err = rig.CPU(pid); err != nil {
			return used, err
		}
	}
	lock, err := os.ReadFile(filepath.Join(s.dir, "data", "postmaster.pid"))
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

// newIdentity writes a key and a certificate that is its own authority and serves both ends, and returns the client's end.
func newIdentity(path string) (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	file := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	config.RootCAs.AppendCertsFromPEM(file)
	return config, os.WriteFile(path, file, 0o600)
}
