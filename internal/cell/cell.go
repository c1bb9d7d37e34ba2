// Package cell is the agent on a machine. It makes the instances that run there match the server's
// assignments, probes them, reports their state, and answers calls for their output and for commands.
//
// It spawns an ID at most once, and signals an instance only when the server has released it or no longer
// has it, or on ErrStopInstances. The processes belong to the keeper, so the agent may die at any moment.
//
// It reaches the server only through package client.
package cell

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/buildinfo"
	"github.com/belay-run/belay/internal/platform/metrics"
	"github.com/belay-run/belay/internal/platform/wait"
	"github.com/belay-run/belay/internal/router"
)

// Config says what a cell is and what it offers.
type Config struct {
	Client *client.Client
	// Dir is the cell's own folder. The caller sees to it that only one agent uses it at a time.
	Dir    string
	Name   string
	IP     netip.Addr
	Memory int64
	Disk   int64
	Zone   string
	Tags   []string
	// Stacks are the names of the stacks that it runs, as plain processes unless StackImages has their images.
	Stacks      []string
	StackImages map[string]string
	// DefaultUser runs the plain processes whose specs name no user. It is empty for the cell's own.
	DefaultUser string
	// Containerd is the socket to run containers through, or empty for none. They get addresses in ContainerSubnet.
	Containerd      string
	ContainerSubnet netip.Prefix
	// KeepImages is how long an image stays after its last container.
	KeepImages time.Duration
	// The ports that the server may give to instances, both ends included.
	FirstPort, LastPort int32
	Filtering           Filtering
	Log                 *slog.Logger
	// Metrics may be nil.
	Metrics *metrics.Registry
	// Proxy carries its instances' traffic to other apps. The caller runs it.
	Proxy *router.CellProxy
	// Ready is called once, after the first complete assignments and the first acknowledged report.
	Ready func()
}

// ErrStopInstances has every instance stopped, if it is the cause of the end of Run's context. The next run
// reports them as interrupted.
var ErrStopInstances = errors.New("belay was interrupted")

type agent struct {
	Config
	run     string
	folder  folder
	keeper  *keeper.Client
	reports *reports
	spent   *spent
	ports   portClaims
	filter  *portFilter
	volumes *volumes
	sources *sources
	binary  ownBinary
	// containers is nil if the cell is to have none.
	containers *container.Runtime
	// sweeping keeps the removal of a stray container apart from the making of any.
	sweeping  sync.RWMutex
	abilities atomic.Pointer[model.Abilities]
	// workers are the goroutines of instances and calls.
	workers sync.WaitGroup
	// disk bounds the instances that write at once, since each may hold a thread.
	disk chan struct{}
	// unpacking does the same for sources.
	unpacking chan struct{}
	// starting counts the instances that are being probed eagerly.
	starting atomic.Int64
	meter    meter
	figures  figures
	// away says that the log last had the cell without a server.
	away atomic.Bool

	joining sync.Mutex
	// joined is where this run joined, or nil.
	joined *apiv1.Position

	mu        sync.Mutex
	instances map[string]*instance
	calls     map[string]bool
}

// Run runs the agent until ctx ends, and then returns nil with the instances left running, unless the
// cause is ErrStopInstances. It outlasts any absence of the server, but not a refusal.
func Run(ctx context.Context, c Config) error {
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	if err := checkAddress(c); err != nil {
		return err
	}
	dir, err := openFolder(c.Dir)
	if err != nil {
		return err
	}
	a := &agent{
		Config:    c,
		run:       rand.Text(),
		folder:    dir,
		reports:   newReports(),
		disk:      make(chan struct{}, 4),
		unpacking: make(chan struct{}, 4),
		instances: map[string]*instance{},
		calls:     map[string]bool{},
		ports:     portClaims{holders: map[int32]string{}},
	}
	a.binary.path, a.meter.born = dir.binary(), process.Uptime()
	a.spent, err = openSpent(dir.spent())
	if err == nil {
		a.volumes, err = openVolumes(dir.shelf(), a.reports, c.Log)
	}
	if err == nil {
		a.sources, err = openSources(dir, c.Client, c.Log)
	}
	if err != nil {
		return fmt.Errorf("cannot use the cell's folder: %w", err)
	}
	if c.Containerd != "" {
		a.containers = container.New(container.Config{
			Socket:  c.Containerd,
			Owner:   string(dir),
			IP:      c.IP,
			ProxyIP: model.ProxyIP(c.IP),
			Subnet:  c.ContainerSubnet,
		})
		defer a.containers.Close()
	}
	a.filter = openPortFilter(c, c.Filtering, dir)
	// An interrupt during the start must still reach the instances.
	a.keeper, err = keeper.Connect(context.WithoutCancel(ctx), string(dir), c.Log)
	if err != nil {
		return err
	}

	a.figures.noteContact()
	unregister := c.Metrics.Add(a.collect)
	err = a.serve(ctx)
	unregister()
	if !errors.Is(context.Cause(ctx), ErrStopInstances) {
		a.keeper.Close()
		return err
	}
	return a.interrupt(context.WithoutCancel(ctx))
}

// interrupt stops every instance. It leaves only the containers whose exits the server has yet to hear of.
func (a *agent) interrupt(ctx context.Context) error {
	ended := map[string]bool{}
	for _, record := range a.keeper.Records() {
		ended[record.Instance] = record.Ended
	}
	if err := a.keeper.Interrupt(); err != nil {
		return fmt.Errorf("stopping the instances: %w", err)
	}
	a.filter.remove()
	if a.abilities.Load().GetContainers() {
		a.sweepContainers(ctx, func(id string) bool { return ended[id] })
	}
	a.folder.sweep(func(string) bool { return false }, a.Log)
	return nil
}

func (a *agent) serve(parent context.Context) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	a.resumeDNS()
	adopted := a.adopt(ctx)
	a.workers.Go(func() { a.filter.keep(ctx, a.reports.wake) })
	a.workers.Go(func() { a.volumes.removeUnwanted(ctx, a.Log) })
	a.workers.Go(func() { a.sources.tidy(ctx) })
	a.survey(ctx)
	a.unpublishStrays(ctx)
	a.workers.Go(func() { a.keepHouse(ctx) })
	if err := a.join(ctx); err != nil {
		fail(err)
	}
	assigned := make(chan struct{})
	var loops sync.WaitGroup
	loops.Go(func() { fail(a.watch(ctx, sync.OnceFunc(func() { close(assigned) }))) })
	loops.Go(func() {
		// The server takes any report to mean that all the rest is as it was.
		for _, known := range append(adopted, assigned) {
			select {
			case <-known:
			case <-ctx.Done():
				return
			}
		}
		fail(a.report(ctx))
	})
	loops.Wait()
	a.workers.Wait()
	if parent.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// join makes this run the cell's, in place of whichever the server has. It is refused if this run has joined
// before, unless the store has lost that.
func (a *agent) join(ctx context.Context) error {
	a.joining.Lock()
	defer a.joining.Unlock()
	request := &apiv1.JoinCellRequest{
		Run:       a.run,
		Ip:        a.IP.String(),
		Memory:    a.Memory,
		Disk:      a.Disk,
		Zone:      a.Zone,
		Tags:      a.Tags,
		Stacks:    a.Stacks,
		FirstPort: a.FirstPort,
		LastPort:  a.LastPort,
		Version:   buildinfo.Version(),
		Joined:    a.joined,
		Abilities: a.abilities.Load(),
	}
	for {
		var response *apiv1.JoinCellResponse
		err := client.Retry(ctx, a.outage, func(ctx context.Context) (err error) {
			ctx, cancel := context.WithTimeout(ctx, client.CallTimeout)
			defer cancel()
			response, err = a.Client.Cells.JoinCell(ctx, request)
			return err
		})
		if err != nil {
			return &refusalError{cell: a.Name, cause: err}
		}
		if response.Holder == nil {
			a.joined = response.GetJoined()
			return nil
		}
		request.Holder = response.GetHolder()
	}
}

// persist is client.Retry for a cell that has joined, which gives up only if it is no longer that cell.
func (a *agent) persist(ctx context.Context, failed func(error), attempt func(context.Context) error) error {
	for first := true; ; first = false {
		err := client.Retry(ctx, failed, attempt)
		if err == nil || ctx.Err() != nil {
			return err
		}
		code := connect.CodeOf(err)
		if code == connect.CodeUnauthenticated || errors.Is(err, client.ErrOtherCluster) {
			return &refusalError{cell: a.Name, cause: err}
		}
		if code == connect.CodeFailedPrecondition {
			if err := a.join(ctx); err != nil {
				return err
			}
			a.Log.Warn("the store had lost this cell's join, so it has joined again")
		} else if first {
			a.Log.Error("the server refuses a call; trying again", "error", client.Explain(err))
		}
		wait.For(ctx, time.Second)
	}
}

func (a *agent) outage(err error) {
	a.away.Store(true)
	a.Log.Warn("the cell has no server; its instances keep running", "error", client.Explain(err))
}

func (a *agent) withDisk(do func()) {
	a.disk <- struct{}{}
	defer func() { <-a.disk }()
	do()
}

// refusalError says that the server will not have this run of the cell.
type refusalError struct {
	cell  string
	cause error
}

func (e *refusalError) Unwrap() error { return e.cause }

func (e *refusalError) Error() string {
	text := fmt.Sprintf("the server refuses cell %s: %s", e.cell, client.Explain(e.cause))
	if connect.CodeOf(e.cause) == connect.CodeUnauthenticated {
		text += "; if it was forgotten, or joined after the point that the store was restored to, " +
			"join again with a token from `belay token create --role cell`"
	}
	return text
}
