package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Postgres is a database of the cluster's own.
type Postgres struct {
	URL string
	c   *Cluster
	dir string
	ip  string
}

// Postgres starts one, or skips the test if there is none to start.
func (c *Cluster) Postgres() *Postgres {
	c.t.Helper()
	return c.PostgresAt("")
}

// PostgresAt is Postgres for one that is reached by TCP. It trusts the address's whole subnet, which must be the test's
// own.
func (c *Cluster) PostgresAt(ip string) *Postgres {
	c.t.Helper()
	p := &Postgres{c: c, ip: ip}
	if _, err := p.script("check"); err != nil {
		c.t.Skip("it needs PostgreSQL")
	}
	var err error
	// A socket's path must be short, and its owner must reach it.
	p.dir, err = os.MkdirTemp(os.Getenv(runVariable), "pg")
	c.must(err)
	c.t.Cleanup(func() {
		_, err := p.script("stop", p.dir)
		c.must(errors.Join(err, os.RemoveAll(p.dir)))
	})
	p.Start()
	return p
}

func (p *Postgres) script(args ...string) (string, error) {
	out, err := exec.Command(filepath.Join(Root(), "scripts", "postgres"), args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, exit.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// Start starts it, and waits until it takes connections.
func (p *Postgres) Start() {
	p.c.t.Helper()
	var err error
	p.URL, err = p.script("start", p.dir, p.ip)
	p.c.must(err)
}

// Crash ends it with no checkpoint.
func (p *Postgres) Crash() {
	p.c.t.Helper()
	_, err := p.script("stop", p.dir)
	p.c.must(err)
}

// SQL runs a statement, and returns its rows.
func (p *Postgres) SQL(statement string) string {
	p.c.t.Helper()
	rows, err := p.script("sql", p.dir, statement)
	p.c.must(err)
	return rows
}

// Dump is all that it holds, with binary values in hex.
func (p *Postgres) Dump() string {
	p.c.t.Helper()
	dump, err := p.script("dump", p.dir)
	p.c.must(err)
	return dump
}
