package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
)

const (
	machineFile    = "machine.json"
	machineVersion = 1
	// renewTimeout bounds the enrolment of a machine that has joined before, and can start without it.
	renewTimeout = 2 * time.Second
)

// machine is a data folder's identity in its cluster.
type machine struct {
	Version   int      `json:"version"`
	Name      string   `json:"name"`
	Addresses []string `json:"addresses"`
	// Token is the machine's own, which is valid only for its cell and its router.
	Token string `json:"token"`
	// Joined says that the cluster has accepted it. Until then its name and its cluster may still change.
	Joined bool `json:"joined"`
}

func readMachine(dir string) (machine, error) {
	path := filepath.Join(dir, machineFile)
	var m machine
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(data, &m)
	if m.Version > machineVersion {
		return m, fmt.Errorf("%s is in format %d, from a newer belay, and this one reads up to format %d; "+
			"run the newer belay", path, m.Version, machineVersion)
	}
	if err == nil {
		_, err = token.Parse(m.Token)
	}
	if err != nil {
		return m, fmt.Errorf("%s is damaged: %w; remove it, run `belay forget` for this machine, and join again",
			path, err)
	}
	return m, nil
}

func (m machine) write(dir string) error {
	data, err := json.MarshalIndent(m, "", "  ")
	if err == nil {
		err = renameio.WriteFile(filepath.Join(dir, machineFile), append(data, '\n'), 0o600, renameio.WithTempDir(dir))
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", machineFile, err)
	}
	return nil
}

// joinOptions is what the command line says about the machine's name, and the cluster to join.
type joinOptions struct {
	name, hostname string
	addresses      []string
	token          *token.Token
}

// merge combines the stored identity, which is zero at first, with the command line.
func (m machine) merge(in joinOptions) (machine, error) {
	if len(in.addresses) > 0 {
		m.Addresses = in.addresses
	}
	if len(m.Addresses) == 0 {
		return m, cli.Usagef("this machine has not joined a cluster yet; give a server's address with --join")
	}
	own, _ := token.Parse(m.Token) // It was checked when it was read.
	sameCluster := in.token == nil || in.token.Authority == own.Authority

	if m.Joined {
		switch {
		case !sameCluster:
			return m, errors.New("this data folder belongs to another cluster; give a new --data-dir to join this one")
		case in.name != "" && in.name != m.Name:
			return m, fmt.Errorf("this data folder belongs to the machine %s; "+
				"leave out --name, or give a new --data-dir", m.Name)
		}
		return m, nil
	}

	if in.token == nil {
		return m, cli.Usagef("this machine has not joined a cluster yet; " +
			"give it a --token from `belay token create --role cell`")
	}
	name := cmp.Or(in.name, m.Name, in.hostname)
	if err := model.ValidateMachineName(name); err != nil {
		return m, cli.Usagef("the host name will not do: %v; give a --name", err)
	}
	if !sameCluster || name != m.Name {
		m.Version = machineVersion
		m.Name = name
		m.Token = token.New(in.token.Authority).Text()
	}
	return m, nil
}

// enrol asks the cluster to store the machine's token. A machine that has joined before tries only briefly,
// in case it was forgotten: it must be able to start while the servers are away.
func (m machine) enrol(ctx context.Context, join token.Token, log *slog.Logger) error {
	own, _ := token.Parse(m.Token) // It was checked when it was read, or has just been made.
	c, err := client.New(client.Config{Addresses: m.Addresses, Token: join.Text()})
	if err != nil {
		return err
	}
	defer c.Close()
	attempt := func(ctx context.Context, timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_, err := c.Machines.Enrol(ctx, &apiv1.EnrolRequest{Name: m.Name, TokenId: own.ID, TokenDigest: own.Digest()})
		return err
	}

	if m.Joined {
		_ = attempt(ctx, renewTimeout) // If it was needed and failed, joining says so.
		return nil
	}
	return client.Retry(ctx,
		func(err error) { log.Warn("waiting for a server", "error", client.Explain(err)) },
		func(ctx context.Context) error { return attempt(ctx, client.CallTimeout) })
}
