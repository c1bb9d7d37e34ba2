package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/accesslog"
	"github.com/belay-run/belay/internal/buildinfo"
	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/manifest"
	"github.com/belay-run/belay/internal/metrics"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/router"
	"github.com/belay-run/belay/internal/server"
	"github.com/belay-run/belay/internal/token"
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
	if err = d.run(command.Context(), bundle); err != nil && o.logFormat == "json" {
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
	if a.binary, err = binaryPath(); err != nil {
		return fmt.Errorf("find belay's own binary: %w", err)
	}
	if a.sockets, err = openSockets(ctx, d.options); err != nil {
		return err
	}
	defer a.sockets.close()
	if d.sockets, err = a.sockets.clone(); err != nil {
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
	if err = d.readOptions(); err == nil {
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
	if d.trusted, err = parseProxies(d.trustedProxies); err != nil {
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
	} else if !d.takesOver { // By then the machine has joined, and the token's file may have gone.
		d.invitation.token, err = d.joinToken()
	}
	return err
}

func (d *daemon) start() error {
	banner := "belay is up\n"
	// A first start may wait long for a server, which is worth seeing. After an upgrade, the first scrape should be whole.
	if !d.takesOver {
		if err := d.startMetrics(); err != nil {
			return err
		}
	}
	if d.server {
		if err := d.startServer(); err != nil {
			return err
		}
		banner += fmt.Sprintf("  API     https://%s\n  config  %s\n", d.apiListener.Addr(), filepath.Join(d.dir, client.ConfigFile))
	}
	if d.bbs != "" {
		banner += fmt.Sprintf("  BBS     https://%s\n", d.bbsListener.Addr())
	}
	if d.cell || d.routes() {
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
	if d.https != "" {
		banner += fmt.Sprintf("  router  https://%s\n", d.httpsListener.Addr())
	}
	if d.health != "" {
		banner += fmt.Sprintf("  health  http://%s/ready\n", d.healthListener.Addr())
	}
	if d.takesOver {
		return d.startMetrics()
	}
	if d.metrics != "" {
		banner += fmt.Sprintf("  metrics http://%s/metrics\n", d.metricsListener.Addr())
	}
	d.log.Info("started", "version", buildinfo.Version(), "pid", os.Getpid(), "dir", d.dir)
	fmt.Fprint(d.stdout, banner)
	return nil
}

func (d *daemon) startServer() (err error) {
	if d.apiListener, err = d.sockets.listener("api"); err != nil {
		return err
	}
	var admin client.Config
	var bbs *server.BBS
	if d.bbs != "" {
		if d.bbsListener, err = d.sockets.listener("bbs"); err != nil {
			return err
		}
		bbs = &server.BBS{Listener: d.bbsListener, TLS: d.bbsTLS}
	}
	err = d.parts.await(d.parts.start(func(ctx context.Context, ready func()) error {
		return server.Run(ctx, server.Config{
			Dir: d.dir, Database: d.db, KeyFile: d.keyFile, Listener: d.apiListener, Addresses: reachableAt(d.apiListener), Log: d.logOf("server"),
			Metrics: d.registry, BBS: bbs, UnrouteDelay: d.unrouteDelay, ACME: d.acme,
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

	d.machine = client.Config{Addresses: m.Addresses, Token: m.Token}
	var cellReady, proxyReady, routerReady <-chan struct{}
	if d.cell {
		d.offer.Name, d.offer.Dir, d.offer.Log = m.Name, filepath.Join(d.dir, "cell"), d.logOf("cell")
		d.offer.Metrics = d.registry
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
		d.offer.Proxy = router.NewCellProxy(model.ProxyIP(d.offer.IP))
		cellReady = d.startCell()
	}
	// Beside a server, the router comes after the cell has reported, so that its first table has no instance
	// that died meanwhile. Otherwise that could take any time, in which its port would not answer.
	// In an upgrade the old router answers, and this one must take no request unless all else has started.
	if d.server || d.takesOver {
		if err := d.parts.await(cellReady); err != nil {
			return err
		}
	}
	// The proxy stops after the router, whose last requests may need it.
	if d.cell {
		proxyReady = d.startRouting(d.offer.Proxy.Run, router.Config{Log: d.logOf("proxy"), Exits: d.proxyExits})
	}
	if d.routes() {
		if routerReady, err = d.startRouter(); err != nil {
			return err
		}
	}
	starting := d.parts
	defer context.AfterFunc(d.routing.ctx, func() { starting.fail(context.Cause(d.routing.ctx)) })()
	if err := d.parts.await(cellReady, proxyReady, routerReady); err != nil || m.Joined {
		return err
	}
	m.Joined = true
	return m.write(d.dir)
}

func (d *daemon) startCell() <-chan struct{} {
	d.cellStarted = true
	return d.startPart(d.parts, func(ctx context.Context, c *client.Client, ready func()) error {
		offer := d.offer
		offer.Client, offer.Ready = c, ready
		return cell.Run(ctx, offer)
	})
}

func (d *daemon) startRouter() (_ <-chan struct{}, err error) {
	if d.httpListener, err = d.sockets.listener("http"); err != nil {
		return nil, err
	}
	if d.httpsListener, err = d.sockets.listener("https"); err != nil {
		return nil, err
	}
	if d.health != "" {
		if d.healthListener, err = d.sockets.listener("health"); err != nil {
			return nil, err
		}
		d.checks = router.NewHealth(d.healthListener, d.legacy.Checkers)
	}
	return d.startRouting(router.Run, router.Config{
		Listener: d.httpListener, TLSListener: d.httpsListener, HTTPSPort: d.httpsPort, TrustedProxies: d.trusted,
		ACMEURL: d.acme.URL, ACMEEmail: d.acme.Email, Health: d.checks, Exits: d.routerExits, Log: d.logOf("router"),
	}), nil
}

// startRouting starts the router or the cell's proxy. The last of them to retire ends the daemon.
func (d *daemon) startRouting(run func(context.Context, router.Config) error, config router.Config) <-chan struct{} {
	d.unretired.Add(1)
	return d.startPart(d.routing, func(ctx context.Context, c *client.Client, ready func()) error {
		config.Client, config.Dir, config.Ready = c, d.dir, ready
		config.Metrics, config.AccessLog = d.registry, d.access
		config.TakesOver, config.Retire = d.takesOver, d.retired
		err := run(ctx, config)
		if err == nil && ctx.Err() == nil && d.unretired.Add(-1) == 0 {
			return errRetired
		}
		return err
	})
}

// startPart gives each part a connection of its own, so that a cell's logs never delay a router's table.
func (d *daemon) startPart(among *parts, run func(context.Context, *client.Client, func()) error) <-chan struct{} {
	return among.start(func(ctx context.Context, ready func()) error {
		c, err := client.New(d.machine)
		if err != nil {
			return err
		}
		defer c.Close()
		if err = run(ctx, c, ready); connect.CodeOf(err) == connect.CodeUnauthenticated {
			return errors.New("the cluster has forgotten this machine, or was restored to before it joined; to join again, start it with a --token")
		}
		return err
	})
}

// stopParts stops the cell and the server.
func (d *daemon) stopParts(cause error) error {
	if d.admin != nil {
		d.admin.Close()
	}
	for _, listener := range []net.Listener{d.apiListener, d.bbsListener} {
		if listener != nil {
			defer listener.Close() // The server may have ended before it served on it.
		}
	}
	d.cellStarted = false
	return d.parts.stop(cause)
}

// apply applies the files of `belay up`. A failure is reported, and what does run keeps running.
func (d *daemon) apply(ctx context.Context, admin *client.Client, bundle manifest.Bundle) {
	err := awaitStarts(ctx, admin, bundle.Apps)
	if err == nil {
		// Plain lines, on a terminal too: progress that is redrawn would wipe out the log between.
		warnings := d.stderr
		if d.logFormat == "json" {
			warnings = slog.NewLogLogger(d.log.Handler(), slog.LevelWarn).Writer()
		}
		err = cli.Apply(ctx, admin, bundle, struct{ io.Writer }{d.stdout}, warnings)
	}
	switch {
	case err == nil || ctx.Err() != nil:
	case d.logFormat == "json":
		d.log.Error("the files could not be applied; mend the cause and run `belay apply`", "error", cli.Describe(err))
	default:
		fmt.Fprintf(d.stderr, "belay: %s\nbelay is still up; mend the cause and run `belay apply`.\n", cli.Describe(err))
	}
}
