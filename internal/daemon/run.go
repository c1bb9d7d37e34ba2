package daemon

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/manifest"
	"github.com/belay-run/belay/internal/platform/metrics"
	"github.com/belay-run/belay/internal/router"
	"github.com/belay-run/belay/internal/router/accesslog"
	"github.com/belay-run/belay/internal/server"
)

// daemon is one binary's run of up, server, cell or router.
type daemon struct {
	options
	// parts are the server and the cell. The router and the cell's proxy are apart, since an upgrade stops them later.
	parts, routing *parts
	dir            string
	log            *slog.Logger
	stdout, stderr io.Writer

	tie     *tie
	sockets *sockets
	// takesOver says that an upgrade has started it, in the place of a daemon that left it a legacy.
	takesOver bool
	legacy    legacy
	retired   chan struct{}
	// proxyExits and routerExits have a value when another daemon of the data folder has ended.
	proxyExits, routerExits chan struct{}
	// unretired counts those two until they have seen their clients off.
	unretired atomic.Int32

	trusted     []netip.Prefix
	offer       cell.Config
	cellStarted bool
	invitation  invitation
	machine     client.Config
	// Each is nil if the daemon has no such part.
	apiListener, httpListener, httpsListener, healthListener, bbsListener net.Listener
	bbsTLS                                                                *server.MutualTLS
	admin                                                                 *client.Client
	checks                                                                *router.Health
	metricsListener                                                       net.Listener
	registry                                                              *metrics.Registry
	access                                                                *accesslog.Log
}

func run(command *cobra.Command, o options, bundle manifest.Bundle) (err error) {
	d := &daemon{options: o, stdout: command.OutOrStdout(), stderr: command.ErrOrStderr(), takesOver: anchored()}
	if err := o.checkLog(); err != nil {
		return err
	}
	d.log = d.logOf("daemon")
	captureLibraries(d.logOf("library"))
	err = d.run(command.Context(), bundle)
	if err != nil && o.logFormat == "json" {
		d.log.Error("belay cannot run", "error", cli.Describe(err))
		return cli.Quietly(err)
	}
	return err
}

func (d *daemon) run(ctx context.Context, bundle manifest.Bundle) error {
	disregard(syscall.SIGPIPE) // A closed pipe on stdout or stderr must not take a router down.
	if d.takesOver {
		return d.takeOver(ctx)
	}

	if err := d.readOptions(); err != nil {
		return err
	}
	dir, lock, err := lockDataDir(d.dataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	d.dir = dir
	a := &anchor{log: d.log, manager: findManager(d.log)}
	a.binary, err = binaryPath()
	if err != nil {
		return fmt.Errorf("find belay's own binary: %w", err)
	}
	a.sockets, err = openSockets(ctx, d.options)
	if err != nil {
		return err
	}
	defer a.sockets.close()
	d.sockets, err = a.sockets.clone()
	if err != nil {
		return err
	}
	return a.hold(ctx, func(t *tie) error { return d.serve(ctx, t, bundle, func() {}) })
}

// takeOver is run for a process that an anchor has started. Its failures are the anchor's to report.
func (d *daemon) takeOver(ctx context.Context) error {
	// A terminal sends these to the whole process group, and the anchor says what is to come of them.
	disregard(syscall.SIGINT, syscall.SIGHUP)
	ctx, release := untilSignal(ctx, syscall.SIGTERM)
	defer release()
	t, sockets, err := inherit()
	if err != nil {
		return err
	}
	d.sockets = sockets
	err = d.readOptions()
	if err == nil {
		d.dir, err = dataDirPath(d.dataDir)
	}
	if err == nil && d.server {
		// Once the old server has made way, what stops this one would keep that from starting again too.
		err = server.Check(ctx, server.Config{Dir: d.dir, Database: d.db, KeyFile: d.keyFile})
	}
	if err == nil {
		// An anchor that was killed has let go of the data folder, and killing it was meant for this too.
		err = d.serve(ctx, t, manifest.Bundle{}, func() { os.Exit(1) })
	}
	if err != nil {
		t.send(message{Step: stepFailed, Error: cli.Describe(err)})
	}
	return nil
}

func (d *daemon) readOptions() (err error) {
	if err := d.check(); err != nil {
		return err
	}
	d.trusted, err = parseRanges("trusted-proxy", d.trustedProxies)
	if err != nil {
		return err
	}
	if d.cell {
		d.offer, err = d.options.offer()
		if err != nil {
			return err
		}
		d.offer.Filtering, err = filtering(d.allowFrom)
		if err != nil {
			return err
		}
	}
	if d.bbs != "" {
		d.bbsTLS, err = server.LoadMutualTLS(d.bbsCA, d.bbsCert, d.bbsKey)
		if err != nil {
			return fmt.Errorf("the BBS API's certificates: %w", err)
		}
	}
	d.invitation = invitation{name: d.name, addresses: d.join}
	d.invitation.hostname, _ = os.Hostname() // Without one, the user is asked for --name.
	if d.server {
		d.db, _, err = secretSetting("db", d.db, d.dbFile, "BELAY_DB")
	} else if !d.takesOver { // By then the machine has joined, and the token's file may have gone.
		d.invitation.token, err = d.joinToken()
	}
	return err
}
