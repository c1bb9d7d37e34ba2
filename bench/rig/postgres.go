package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// Postgres is a database of the benchmark's own.
type Postgres struct{ Dir, URL string }

// StartPostgres makes a new one, which syncs each commit.
func StartPostgres(ctx context.Context) (*Postgres, error) {
	// It runs as another user, who cannot enter a part's folder.
	dir, err := os.MkdirTemp("", "belay-bench-db")
	if err != nil {
		return nil, err
	}
	p := &Postgres{Dir: dir}
	if err := p.start(ctx); err != nil {
		return nil, errors.Join(err, p.Stop(ctx))
	}
	return p, nil
}

func (p *Postgres) start(ctx context.Context) (err error) {
	p.URL, err = p.script(ctx, "start")
	if err != nil {
		return err
	}
	synced, err := p.Query(ctx, `SELECT current_setting('fsync'), current_setting('synchronous_commit')`)
	if err != nil {
		return err
	}
	if synced != "on|on" {
		return fmt.Errorf("PostgreSQL's fsync and synchronous_commit must be on, and are %s", synced)
	}
	// Otherwise the first commits would wait for the new database's own files.
	if err := exec.CommandContext(ctx, "sync", "--file-system", p.Dir).Run(); err != nil {
		return fmt.Errorf("sync: %w", err)
	}
	return nil
}

// Query returns a statement's rows, as psql prints them.
func (p *Postgres) Query(ctx context.Context, statement string) (string, error) {
	return p.script(ctx, "sql", statement)
}

// Stop ends it and removes its files, even if ctx has ended.
func (p *Postgres) Stop(ctx context.Context) error {
	_, err := p.script(context.WithoutCancel(ctx), "stop")
	return errors.Join(err, os.RemoveAll(p.Dir))
}

func (p *Postgres) script(ctx context.Context, action string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, "scripts/postgres", append([]string{action, p.Dir}, args...)...)
	var complaint bytes.Buffer
	command.Stderr = &complaint
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/postgres %s: %w: %s", action, err, bytes.TrimSpace(complaint.Bytes()))
	}
	return string(bytes.TrimSpace(out)), nil
}
