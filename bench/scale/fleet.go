package scale

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
)

var abilities = &model.Abilities{ProcessLimits: true}

// fleet is the simulated cells and routers.
type fleet struct {
	config client.Config
	admin  *client.Client
	// fail ends the measurement, when the server refuses a machine.
	fail    context.CancelCauseFunc
	running sync.WaitGroup

	cells   []*cell
	routers []*router
	// silence has, for each cell, what cuts it off.
	silence []context.CancelFunc
	// Over all cells: the instances that they were given, the reports of readiness that are stored, and the records
	// that have gone.
	assigned, ready, removed counter
}

// machine is a client with a token of its own.
type machine struct {
	*client.Client
	name string
}

func (f *fleet) enrol(ctx context.Context, name string) (machine, error) {
	admin, err := token.Parse(f.config.Token)
	if err != nil {
		return machine{}, err
	}
	own := token.New(admin.Authority)
	_, err = f.admin.Machines.Enrol(ctx,
		&apiv1.EnrolRequest{Name: name, TokenId: own.ID, TokenDigest: own.Digest()})
	if err != nil {
		return machine{}, err
	}
	c, err := client.New(client.Config{Addresses: f.config.Addresses, Token: own.Text()})
	return machine{c, name}, err
}

// grow has machines join until there are this many, and returns once each has been heard.
func (f *fleet) grow(ctx context.Context, cells, routers int) error {
	for number := len(f.cells); number < cells; number++ {
		c, err := f.newCell(ctx, number)
		if err != nil {
			return fmt.Errorf("join cell %d: %w", number, err)
		}
		f.cells, f.silence = append(f.cells, c), append(f.silence, f.run(ctx, c.machine, c.follow, c.report))
	}
	for number := len(f.routers); number < routers; number++ {
		r, err := f.newRouter(ctx, number)
		if err != nil {
			return fmt.Errorf("join router %d: %w", number, err)
		}
		f.routers = append(f.routers, r)
		f.run(ctx, r.machine, r.follow, r.report)
		if err := r.tables.await(ctx, 1, "tables"); err != nil {
			return err
		}
	}
	for _, c := range f.cells {
		if err := c.resyncs.await(ctx, 1, "resyncs of "+c.name); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) run(ctx context.Context, m machine, loops ...func(context.Context) error) context.CancelFunc {
	ctx, stop := context.WithCancel(ctx)
	for _, loop := range loops {
		f.running.Go(func() {
			defer m.Close()
			if err := loop(ctx); ctx.Err() == nil {
				f.fail(fmt.Errorf("%s: %w", m.name, err))
			}
		})
	}
	return stop
}

// awaitRouted returns once each router's table has this many instances.
func (f *fleet) awaitRouted(ctx context.Context, n int) error {
	for _, r := range f.routers {
		if err := r.routed.await(ctx, n, "instances routed"); err != nil {
			return err
		}
	}
	return nil
}

// keep opens a stream again whenever it ends.
func keep(ctx context.Context, follow func(context.Context) error) error {
	return client.Retry(ctx, nil, func(ctx context.Context) error {
		if err := follow(ctx); err != nil {
			return err
		}
		return connect.NewError(connect.CodeUnavailable, errors.New("the server ended the stream"))
	})
}

// call repeats a call until it is answered.
func call(ctx context.Context, attempt func(context.Context) error) error {
	return client.Retry(ctx, nil, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, client.CallTimeout)
		defer cancel()
		return attempt(ctx)
	})
}
