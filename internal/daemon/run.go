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

	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/platform/metrics"
	"github.com/belay-run/belay/internal/router"
	"github.com/belay-run/belay/internal/router/accesslog"
	"github.com/belay-run/belay/internal/server"
)

// daemon is one binary's run of up, server, cell or router.
type daemon struct {
	options
	// core has the server, the cell and the metrics listener, which stop first in an upgrade.
	core *componentGroup
	// routing has the router and the cell's proxy, which run until their clients have gone.
	routing        *componentGroup
	log            *slog.Logger
	stdout, stderr io.Writer

	channel controlChannel
	sockets *sockets
	// listeners has the latest listener on each socket, by flag.
	listeners map[string]net.Listener
	// takesOver says that an upgrade has started this daemon, and handoff is what the last one passed on.
	takesOver bool
	handoff   handoffState
	// retired is closed when another daemon has taken over.
	retired chan struct{}
	// proxyExits and routerExits receive a value when another daemon of the data folder has ended.
	proxyExits, routerExits chan struct{}
	// activeRouters counts the router and the proxy until their last clients have gone.
	activeRouters atomic.Int32

	trusted       []netip.Prefix
	cellStarted   bool
	machineClient client.Config
	// Each of these is nil if the daemon does not need it.
	bbsTLS       *server.MutualTLS
	admin        *client.Client
	healthChecks *router.Health
	registry     *metrics.Registry
	access       *accesslog.Log
}

// run is the RunE of each daemon's command.
func (o *options) run(command *cobra.Command, _ []string) error {
	d := &daemon{
		options:   *o,
		stdout:    command.OutOrStdout(),
		stderr:    command.ErrOrStderr(),
		listeners: map[string]net.Listener{},
		takesOver: supervised(),
	}
	if err := o.checkLog(); err != nil {
		return err
	}
	d.log = d.logger("daemon")
	captureLibraries(d.logger("library"))
	ignoreSignals(syscall.SIGPIPE) // A closed pipe on stdout or stderr must not take a router down.
	run := d.supervise
	if d.takesOver {
		run = d.takeOver
	}
	err := run(command.Context())
	if err != nil && o.logFormat == "json" {
		d.log.Error("belay cannot run", "error", cli.Describe(err))
		return cli.Quietly(err)
	}
	return err
}

// supervise runs the supervisor, and the first daemon under it.
func (d *daemon) supervise(ctx context.Context) error {
	if err := d.readOptions(); err != nil {
		return err
	}
	lock, err := lockDataDir(d.dataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	s := &supervisor{log: d.log, notifier: newNotifier(d.log)}
	s.binary, err = binaryPath()
	if err != nil {
		return fmt.Errorf("find belay's own binary: %w", err)
	}
	s.sockets, err = openSockets(ctx, d.options)
	if err != nil {
		return err
	}
	defer s.sockets.close()
	d.sockets, err = s.sockets.clone()
	if err != nil {
		return err
	}
	return s.run(ctx, func(channel controlChannel) error { return d.serve(ctx, channel) })
}

// takeOver runs a daemon that a supervisor has started for an upgrade. The supervisor reports its failures.
func (d *daemon) takeOver(ctx context.Context) error {
	// A terminal sends these to the whole process group, and the supervisor decides what to do about them.
	ignoreSignals(syscall.SIGINT, syscall.SIGHUP)
	ctx, stop := untilSignal(ctx, syscall.SIGTERM)
	defer stop(nil)
	channel, sockets, err := inherit()
	if err != nil {
		return err
	}
	d.sockets = sockets
	err = d.readOptions()
	if err == nil && d.server {
		// This is checked before the old server stops, since the same problem would keep that from starting again.
		err = server.Check(ctx, server.Config{Dir: d.dataDir, Database: d.db, KeyFile: d.keyFile})
	}
	if err == nil {
		err = d.serve(ctx, channel)
	}
	if err != nil {
		channel.send(message{Kind: msgFailed, Error: cli.Describe(err)})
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
		if err := d.parseCellFlags(); err != nil {
			return err
		}
	}
	if d.bbs != "" {
		d.bbsTLS, err = server.LoadMutualTLS(d.bbsCA, d.bbsCert, d.bbsKey)
		if err != nil {
			return fmt.Errorf("the BBS API's certificates: %w", err)
		}
	}
	d.joining.hostname, _ = os.Hostname() // Without one, the user is asked for --name.
	if d.server {
		d.db, _, err = secretSetting("db", d.db, d.dbFile)
	} else if !d.takesOver { // By then the machine has joined, and the token's file may have gone.
		d.joining.token, err = d.joinToken()
	}
	if err == nil {
		d.dataDir, err = dataDirPath(d.dataDir)
	}
	return err
}
