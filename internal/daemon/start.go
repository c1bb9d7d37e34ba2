package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/buildinfo"
	"github.com/belay-run/belay/internal/router"
	"github.com/belay-run/belay/internal/server"
)

// This file starts a daemon's parts, in the order in which they need each other.

func (d *daemon) start() error {
	banner := "belay is up\n"
	// A first start may wait long for a server, which is worth seeing. After an upgrade, the first scrape should be
	// whole.
	if !d.takesOver {
		if err := d.startMetrics(); err != nil {
			return err
		}
	}
	if d.server {
		if err := d.startServer(); err != nil {
			return err
		}
		banner += fmt.Sprintf("  API     https://%s\n  config  %s\n",
			d.apiListener.Addr(), filepath.Join(d.dir, client.ConfigFile))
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
	d.apiListener, err = d.sockets.listener("api")
	if err != nil {
		return err
	}
	var admin client.Config
	var bbs *server.BBS
	if d.bbs != "" {
		d.bbsListener, err = d.sockets.listener("bbs")
		if err != nil {
			return err
		}
		bbs = &server.BBS{Listener: d.bbsListener, TLS: d.bbsTLS}
	}
	err = d.parts.await(d.parts.start(func(ctx context.Context, ready func()) error {
		return server.Run(ctx, server.Config{
			Dir:          d.dir,
			Database:     d.db,
			KeyFile:      d.keyFile,
			Listener:     d.apiListener,
			Addresses:    reachableAt(d.apiListener),
			Log:          d.logOf("server"),
			Metrics:      d.registry,
			BBS:          bbs,
			UnrouteDelay: d.unrouteDelay,
			ACME:         d.acme,
			Ready: func(config client.Config) {
				admin = config
				ready()
			},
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
	m, err = m.accept(d.invitation)
	if err != nil {
		return err
	}
	if err := d.refuseExposure(m); err != nil {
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
		if err := d.completeOffer(m); err != nil {
			return err
		}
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
		routerReady, err = d.startRouter()
		if err != nil {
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

// completeOffer fills in what the flags do not say of the cell.
func (d *daemon) completeOffer(m machine) (err error) {
	d.offer.Name, d.offer.Dir, d.offer.Log = m.Name, filepath.Join(d.dir, "cell"), d.logOf("cell")
	d.offer.Metrics = d.registry
	if !d.offer.IP.IsValid() {
		d.offer.IP, err = addressTowards(d.parts.ctx, m.Addresses)
		if err != nil {
			return err
		}
		if err := d.refuseExposure(m); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(d.offer.Dir, dataDirMode); err != nil {
		return err
	}
	if d.disk == "" {
		d.offer.Disk, err = diskSize(d.dir)
		if err != nil {
			return err
		}
	}
	d.offer.DefaultUser = d.chooseDefaultUser()
	d.offer.Proxy = router.NewCellProxy(model.ProxyIP(d.offer.IP))
	return nil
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
	d.httpListener, err = d.sockets.listener("http")
	if err != nil {
		return nil, err
	}
	d.httpsListener, err = d.sockets.listener("https")
	if err != nil {
		return nil, err
	}
	if d.health != "" {
		d.healthListener, err = d.sockets.listener("health")
		if err != nil {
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
		err = run(ctx, c, ready)
		if connect.CodeOf(err) == connect.CodeUnauthenticated {
			return errors.New("the cluster has forgotten this machine, or was restored to before it joined; " +
				"to join again, start it with a --token")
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
