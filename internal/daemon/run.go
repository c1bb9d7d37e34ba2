package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/router"
	"github.com/belay-run/belay/internal/server"
	"github.com/belay-run/belay/internal/token"
)

// daemon is one run of up, server, cell or router.
type daemon struct {
	options
	parts          *parts
	dir            string
	log            *slog.Logger
	stdout, stderr io.Writer

	offer      cell.Config
	invitation invitation
	// Each is nil if the daemon has no such part.
	apiListener, httpListener, bbsListener net.Listener
	bbsTLS                                 *server.MutualTLS
	admin                                  *client.Client
}

func run(command *cobra.Command, o options, manifests []*model.Manifest) error {
	d := &daemon{options: o, stdout: command.OutOrStdout(), stderr: command.ErrOrStderr()}
	d.log = slog.New(slog.NewTextHandler(d.stderr, nil))
	if err := d.readOptions(); err != nil {
		return err
	}
	dir, lock, err := lockDataDir(o.dataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	d.dir, d.parts = dir, newParts(command.Context())

	err = d.start()
	if err == nil {
		if len(manifests) > 0 {
			d.apply(manifests)
		}
		<-d.parts.ctx.Done()
		err = context.Cause(d.parts.ctx)
	}
	return d.stop(err)
}

func (d *daemon) readOptions() (err error) {
	if err := d.check(); err != nil {
		return err
	}
	if d.cell {
		if d.offer, err = d.options.offer(); err != nil {
			return err
		}
	}
	if d.bbs != "" {
		if d.bbsTLS, err = server.LoadMutualTLS(d.bbsCA, d.bbsCert, d.bbsKey); err != nil {
			return fmt.Errorf("the BBS API's certificates: %w", err)
		}
	}
	d.invitation = invitation{name: d.name, addresses: d.join}
	d.invitation.hostname, _ = os.Hostname() // Without one, the user is asked for --name.
	if d.server {
		d.db, _, err = secretSetting("db", d.db, d.dbFile, "BELAY_DB")
	} else {
		d.invitation.token, err = d.joinToken()
	}
	return err
}

func (d *daemon) start() (err error) {
	// The ports come first, so that one that is taken is found before anything has changed.
	for _, port := range []struct {
		flag, address string
		listener      *net.Listener
	}{{"api", d.api, &d.apiListener}, {"http", d.http, &d.httpListener}, {"bbs", d.bbs, &d.bbsListener}} {
		if port.address == "" {
			continue
		}
		if *port.listener, err = listen(d.parts.ctx, port.flag, port.address); err != nil {
			return err
		}
	}
	banner := "belay is up\n"
	if d.server {
		if err := d.startServer(); err != nil {
			return err
		}
		banner += fmt.Sprintf("  API     https://%s\n  config  %s\n", d.apiListener.Addr(), filepath.Join(d.dir, client.ConfigFile))
	}
	if d.bbs != "" {
		banner += fmt.Sprintf("  BBS     https://%s\n", d.bbsListener.Addr())
	}
	if d.cell || d.http != "" {
		if err := d.startMachine(); err != nil {
			return err
		}
	}
	if d.cell {
		banner += fmt.Sprintf("  cell    %s at %s\n", d.offer.Name, d.offer.IP)
	}
	if d.http != "" {
		banner += fmt.Sprintf("  router  http://%s\n", d.httpListener.Addr())
	}
	fmt.Fprint(d.stdout, banner)
	return nil
}

func (d *daemon) startServer() error {
	var admin client.Config
	var bbs *server.BBS
	if d.bbs != "" {
		bbs = &server.BBS{Listener: d.bbsListener, TLS: d.bbsTLS}
	}
	err := d.parts.await(d.parts.start(func(ctx context.Context, ready func()) error {
		return server.Run(ctx, server.Config{
			Dir: d.dir, Database: d.db, KeyFile: d.keyFile, Listener: d.apiListener, Addresses: reachableAt(d.apiListener), Log: d.log,
			BBS: bbs, UnrouteDelay: d.unrouteDelay,
			Ready: func(config client.Config) { admin = config; ready() },
		})
	}))
	if err != nil {
		return err
	}
	own, err := token.Parse(admin.Token)
	if err != nil {
		return err
	}
	d.invitation.addresses, d.invitation.token = admin.Addresses, &own
	d.admin, err = client.New(admin)
	return err
}

// startMachine joins the cluster, and starts the cell and the router.
func (d *daemon) startMachine() error {
	m, err := readMachine(d.dir)
	if err != nil {
		return err
	}
	if m, err = m.accept(d.invitation); err != nil {
		return err
	}
	if err := m.write(d.dir); err != nil {
		return err
	}
	if join := d.invitation.token; join != nil {
		if err := m.enrol(d.parts.ctx, *join, d.log); err != nil {
			return err
		}
	}

	config := client.Config{Addresses: m.Addresses, Token: m.Token}
	var cellReady, routerReady <-chan struct{}
	if d.cell {
		d.offer.Name, d.offer.Dir, d.offer.Log = m.Name, filepath.Join(d.dir, "cell"), d.log
		if !d.offer.IP.IsValid() {
			if d.offer.IP, err = addressTowards(d.parts.ctx, m.Addresses); err != nil {
				return err
			}
		}
		if err := os.MkdirAll(d.offer.Dir, dataDirMode); err != nil {
			return err
		}
		if d.disk == "" {
			if d.offer.Disk, err = diskSize(d.dir); err != nil {
				return err
			}
		}
		cellReady = d.startPart(config, func(ctx context.Context, c *client.Client, ready func()) error {
			offer := d.offer
			offer.Client, offer.Ready = c, ready
			return cell.Run(ctx, offer)
		})
	}
	// Beside a server, the router comes after the cell has reported, so that its first table has no instance
	// that died meanwhile. Otherwise that could take any time, in which its port would not answer.
	if d.server {
		if err := d.parts.await(cellReady); err != nil {
			return err
		}
	}
	if d.http != "" {
		routerReady = d.startPart(config, func(ctx context.Context, c *client.Client, ready func()) error {
			return router.Run(ctx, router.Config{Client: c, Listener: d.httpListener, Log: d.log, Ready: ready})
		})
	}
	if err := d.parts.await(cellReady, routerReady); err != nil || m.Joined {
		return err
	}
	m.Joined = true
	return m.write(d.dir)
}

// startPart gives each part a connection of its own, so that a cell's logs never delay a router's table.
func (d *daemon) startPart(config client.Config, run func(context.Context, *client.Client, func()) error) <-chan struct{} {
	return d.parts.start(func(ctx context.Context, ready func()) error {
		c, err := client.New(config)
		if err != nil {
			return err
		}
		defer c.Close()
		if err = run(ctx, c, ready); connect.CodeOf(err) == connect.CodeUnauthenticated {
			return errors.New("the cluster has forgotten this machine; to join again, start it with a --token")
		}
		return err
	})
}

// stop ends the daemon for a reason, and returns the error to exit with.
func (d *daemon) stop(reason error) error {
	var cause error
	if errors.Is(reason, errInterrupted) && d.stopInstances {
		cause = cell.ErrStopInstances
		fmt.Fprintln(d.stderr, "Stopping the instances. They start again with `belay up`.")
	}
	if errors.Is(reason, errInterrupted) || errors.Is(reason, errTerminated) {
		reason = nil
	}
	if d.admin != nil {
		d.admin.Close()
	}
	for _, listener := range []net.Listener{d.apiListener, d.httpListener, d.bbsListener} {
		if listener != nil {
			defer listener.Close() // It may never have been handed to its part.
		}
	}
	return errors.Join(reason, d.parts.stop(cause))
}

// apply applies the files of `belay up`. A failure is reported, and what does run keeps running.
func (d *daemon) apply(manifests []*model.Manifest) {
	err := awaitStarts(d.parts.ctx, d.admin, manifests)
	if err == nil {
		// Plain lines, on a terminal too: progress that is redrawn would wipe out the log between.
		err = cli.Apply(d.parts.ctx, d.admin, manifests, struct{ io.Writer }{d.stdout}, d.stderr)
	}
	if err != nil && d.parts.ctx.Err() == nil {
		fmt.Fprintf(d.stderr, "belay: %s\nbelay is still up; mend the cause and run `belay apply`.\n", cli.Describe(err))
	}
}
