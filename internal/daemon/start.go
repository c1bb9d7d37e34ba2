package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/buildinfo"
	"github.com/belay-run/belay/internal/platform/vitals"
	"github.com/belay-run/belay/internal/router"
	"github.com/belay-run/belay/internal/server"
)

// This file starts a daemon's components, in the order in which they need each other.

func (d *daemon) start() error {
	// A first start may wait long for a server, and metrics should show that. After an upgrade they start last, so
	// that the first scrape is complete.
	if !d.takesOver {
		if err := d.startMetrics(); err != nil {
			return err
		}
	}
	if err := d.startServer(); err != nil {
		return err
	}
	if d.cell || d.hasRouter() {
		if err := d.startMachine(); err != nil {
			return err
		}
	}
	if d.takesOver {
		return d.startMetrics()
	}
	d.log.Info("started", "version", buildinfo.Version(), "pid", os.Getpid(), "dir", d.dataDir)
	fmt.Fprint(d.stdout, d.banner())
	return nil
}

func (d *daemon) banner() string {
	line := func(flag, format string) string {
		if d.listeners[flag] == nil {
			return ""
		}
		return fmt.Sprintf(format, d.listeners[flag].Addr())
	}
	text := "belay is up\n" + line("api", "  API     https://%s\n")
	if d.server {
		text += fmt.Sprintf("  config  %s\n", filepath.Join(d.dataDir, client.ConfigFile))
	}
	text += line("bbs", "  BBS     https://%s\n")
	if d.cell {
		text += fmt.Sprintf("  cell    %s at %s\n", d.cellConfig.Name, d.cellConfig.IP)
	}
	return text +
		line("http", "  router  http://%s\n") +
		line("https", "  router  https://%s\n") +
		line("health", "  health  http://%s/ready\n") +
		line("metrics", "  metrics http://%s/metrics\n")
}

// openListeners puts a new listener into d.listeners for each of these flags, or nil if the flag was not given.
func (d *daemon) openListeners(flags ...string) (err error) {
	for _, flag := range flags {
		d.listeners[flag], err = d.sockets.listener(flag)
		if err != nil {
			return err
		}
	}
	return nil
}

// startServer does nothing in a daemon that has no server.
func (d *daemon) startServer() error {
	if err := d.openListeners("api", "bbs"); err != nil || !d.server {
		return err
	}
	api := d.listeners["api"]
	var admin client.Config
	var bbs *server.BBS
	if d.bbs != "" {
		bbs = &server.BBS{Listener: d.listeners["bbs"], TLS: d.bbsTLS}
	}
	err := d.core.await(d.core.start(func(ctx context.Context, ready func()) error {
		return server.Run(ctx, server.Config{
			Dir:          d.dataDir,
			Database:     d.db,
			KeyFile:      d.keyFile,
			Listener:     api,
			Addresses:    reachableAt(api),
			Log:          d.logger("server"),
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
	d.joining.addresses = admin.Addresses
	d.joining.token = &own
	d.admin, err = client.New(admin)
	return err
}

// startMachine joins the cluster, and starts the cell and the router.
func (d *daemon) startMachine() error {
	m, err := readMachine(d.dataDir)
	if err != nil {
		return err
	}
	m, err = m.merge(d.joining)
	if err != nil {
		return err
	}
	if err := d.refuseExposure(m); err != nil {
		return err
	}
	if err := m.write(d.dataDir); err != nil {
		return err
	}
	if join := d.joining.token; join != nil {
		if err := m.enrol(d.core.ctx, *join, d.log); err != nil {
			return err
		}
	}

	d.machineClient = client.Config{Addresses: m.Addresses, Token: m.Token}
	var cellReady, proxyReady, routerReady <-chan struct{}
	if d.cell {
		if err := d.completeCellConfig(m); err != nil {
			return err
		}
		cellReady = d.startCell()
	}
	// With a server in this process, the router waits for the cell's first report, so that its first table has no
	// instance that died meanwhile. A remote server could take any time, during which the port would not answer.
	// In an upgrade the old router still answers, and this one must take no request until all else has started.
	if d.server || d.takesOver {
		if err := d.core.await(cellReady); err != nil {
			return err
		}
	}
	// The proxy stops after the router, whose last requests may need it.
	if d.cell {
		proxyReady = d.startRouting(d.cellConfig.Proxy.Run, router.Config{Log: d.logger("proxy"), Exits: d.proxyExits})
	}
	if d.hasRouter() {
		routerReady, err = d.startRouter()
		if err != nil {
			return err
		}
	}
	starting := d.core
	defer context.AfterFunc(d.routing.ctx, func() { starting.fail(context.Cause(d.routing.ctx)) })()
	if err := d.core.await(cellReady, proxyReady, routerReady); err != nil || m.Joined {
		return err
	}
	m.Joined = true
	return m.write(d.dataDir)
}

// completeCellConfig fills in what the flags do not say of the cell.
func (d *daemon) completeCellConfig(m machine) (err error) {
	c := &d.cellConfig
	c.Name = m.Name
	c.Dir = filepath.Join(d.dataDir, "cell")
	c.Log = d.logger("cell")
	c.Metrics = d.registry
	if !c.IP.IsValid() {
		c.IP, err = localAddressFor(d.core.ctx, m.Addresses)
		if err != nil {
			return err
		}
		if err := d.refuseExposure(m); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(c.Dir, dataDirMode); err != nil {
		return err
	}
	if d.disk == "" {
		disk := vitals.Disk(d.dataDir)
		if disk.Problem != "" {
			return fmt.Errorf("find the size of the disk: %s; give it with --disk", disk.Problem)
		}
		c.Disk = wholeMebibytes(int64(disk.Size))
	}
	c.DefaultUser = d.chooseDefaultUser()
	c.Proxy = router.NewCellProxy(model.ProxyIP(c.IP))
	return nil
}

func (d *daemon) startCell() <-chan struct{} {
	d.cellStarted = true
	return d.startWithClient(d.core, func(ctx context.Context, c *client.Client, ready func()) error {
		config := d.cellConfig
		config.Client = c
		config.Ready = ready
		return cell.Run(ctx, config)
	})
}

func (d *daemon) startRouter() (<-chan struct{}, error) {
	if err := d.openListeners("http", "https", "health"); err != nil {
		return nil, err
	}
	if d.health != "" {
		d.healthChecks = router.NewHealth(d.listeners["health"], d.handoff.Checkers)
	}
	return d.startRouting(router.Run, router.Config{
		Listener:       d.listeners["http"],
		TLSListener:    d.listeners["https"],
		HTTPSPort:      d.httpsPort,
		TrustedProxies: d.trusted,
		ACMEURL:        d.acme.URL,
		ACMEEmail:      d.acme.Email,
		Health:         d.healthChecks,
		Exits:          d.routerExits,
		Log:            d.logger("router"),
	}), nil
}

// startRouting starts the router or the cell's proxy. The last of them to retire ends the daemon.
func (d *daemon) startRouting(run func(context.Context, router.Config) error, config router.Config) <-chan struct{} {
	d.activeRouters.Add(1)
	return d.startWithClient(d.routing, func(ctx context.Context, c *client.Client, ready func()) error {
		config.Client = c
		config.Dir = d.dataDir
		config.Ready = ready
		config.Metrics = d.registry
		config.AccessLog = d.access
		config.TakesOver = d.takesOver
		config.Retire = d.retired
		err := run(ctx, config)
		if err == nil && ctx.Err() == nil && d.activeRouters.Add(-1) == 0 {
			return errRetired
		}
		return err
	})
}

// startWithClient gives each component a connection of its own, so that a cell's logs never delay a router's table.
func (d *daemon) startWithClient(
	group *componentGroup, run func(context.Context, *client.Client, func()) error,
) <-chan struct{} {
	return group.start(func(ctx context.Context, ready func()) error {
		c, err := client.New(d.machineClient)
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

// stopCore stops the cell and the server.
func (d *daemon) stopCore(cause error) error {
	if d.admin != nil {
		d.admin.Close()
	}
	for _, flag := range []string{"api", "bbs"} {
		if listener := d.listeners[flag]; listener != nil {
			defer listener.Close() // The server may have ended before it served on it.
		}
	}
	d.cellStarted = false
	return d.core.stop(cause)
}
