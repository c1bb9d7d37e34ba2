package keeper

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/platform/wait"
)

// Client is the agent's view of its keeper. It starts another if that one dies, and repeats the requests
// that the records do not show yet.
type Client struct {
	dir    folder
	log    *slog.Logger
	cancel context.CancelFunc
	done   sync.WaitGroup
	// connection is nil between keepers.
	connection atomic.Pointer[connection]

	mu sync.Mutex

	records map[string]Record
	// pending holds each instance's start or stop until its record shows it.
	pending map[string]request
	changes map[string]chan struct{}
}

// Connect reaches or starts the keeper of the cell's folder dir, which is absolute. ctx limits only connecting.
func Connect(ctx context.Context, dir string, log *slog.Logger) (*Client, error) {
	kc, records, err := openConnection(ctx, folder(dir))
	if err != nil {
		return nil, err
	}
	c := &Client{
		dir:     folder(dir),
		log:     log,
		records: map[string]Record{},
		pending: map[string]request{},
		changes: map[string]chan struct{}{},
	}
	c.connected(kc, records)
	ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	c.done.Go(func() { c.follow(ctx, kc) })
	return c, nil
}

func (c *Client) follow(ctx context.Context, kc *connection) {
	for {
		conn := kc.conn
		cancel := context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })
		for e := (event{}); kc.events.Decode(&e) == nil; e = (event{}) {
			c.mu.Lock()
			c.update(e.Records)
			c.mu.Unlock()
		}
		cancel()
		if ctx.Err() != nil {
			return
		}
		c.log.Warn("the keeper has died; starting another", "pid", kc.keeper.PID)
		c.connection.Store(nil)
		kc.close(time.Second)
		kc = c.reconnect(ctx)
		if kc == nil {
			return
		}
	}
}

func (c *Client) reconnect(ctx context.Context) *connection {
	// The first pause keeps a keeper that dies at once from taking a whole core.
	for pause := 10 * time.Millisecond; ; pause = min(2*pause+time.Second, time.Minute) {
		if !wait.For(ctx, pause) {
			return nil
		}
		kc, records, err := openConnection(ctx, c.dir)
		if err == nil {
			c.connected(kc, records)
			return kc
		}
		if ctx.Err() == nil {
			c.log.Error("instances cannot be started or stopped", "error", err)
		}
	}
}

func (c *Client) connected(kc *connection, records []Record) {
	c.mu.Lock()
	c.connection.Store(kc)
	c.update(records)
	pending := slices.Collect(maps.Values(c.pending))
	c.mu.Unlock()
	for _, r := range pending {
		kc.send(r)
	}
}

func (c *Client) update(records []Record) {
	for _, record := range records {
		id := record.Instance
		if c.pending[id].Start != nil || record.KillAt != 0 || record.Ended {
			delete(c.pending, id)
		}
		c.records[id] = c.withOwnStop(record)
		if changed := c.changes[id]; changed != nil {
			close(changed)
			delete(c.changes, id)
		}
	}
}

// Binary is a path by which the keeper can run the agent's own binary, even if that has been replaced on disk.
func (c *Client) Binary() string {
	const self = "/proc/self/exe"
	if kc := c.connection.Load(); kc != nil {
		ours, _ := os.Stat(self)
		its, err := os.Stat(fmt.Sprintf("/proc/%d/exe", kc.keeper.PID))
		if err != nil || !os.SameFile(ours, its) {
			return fmt.Sprintf("/proc/%d/exe", os.Getpid())
		}
	}
	return self // Unlike the other, this holds if the agent dies before the spawn.
}

// Records lists the instances that have been spawned and not forgotten.
func (c *Client) Records() []Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.records))
}

// Watch returns an instance's record, which is zero if there is none, and a channel that is closed at its
// next change.
func (c *Client) Watch(id string) (Record, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changes[id] == nil {
		c.changes[id] = make(chan struct{})
	}
	return c.records[id], c.changes[id]
}

// Start has an instance spawned, and returns its first record.
func (c *Client) Start(ctx context.Context, launch Launch) (Record, error) {
	record, changed := c.Watch(launch.Instance)
	if record.Instance != "" {
		return record, nil
	}
	if c.connection.Load().predates(stopSignalVersion) && launch.StopSignal != 0 && launch.Command.Path != "" {
		launch = withRelay(launch, c.Binary())
	}
	c.submit(launch.Instance, request{Start: &launch})
	select {
	case <-changed:
		record, _ = c.Watch(launch.Instance)
		return record, nil
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.pending, launch.Instance)
		return Record{}, context.Cause(ctx)
	}
}

// SetStopTimeout changes the stop timeout of an instance whose stop has not begun. The keeper may miss this, so
// call it again whenever the record shows another timeout.
func (c *Client) SetStopTimeout(id string, timeout time.Duration) {
	if kc := c.connection.Load(); !kc.predates(policyVersion) {
		kc.send(request{Policy: &policy{id, timeout}})
	}
}

// Stop has an instance that has a record signalled, and killed after timeout. signal is the StopSignal of its
// launch, which an older keeper has not kept.
func (c *Client) Stop(id string, signal syscall.Signal, timeout time.Duration) {
	if !c.stopForOldKeeper(id, signal, timeout) {
		c.submit(id, request{Stop: id, Policy: &policy{id, timeout}})
	}
}

func (c *Client) submit(id string, r request) {
	c.mu.Lock()
	c.pending[id] = r
	c.mu.Unlock()
	c.connection.Load().send(r)
}

// Forget drops the record of an instance that has ended. If the keeper misses this, the record turns up
// again for the next agent.
func (c *Client) Forget(id string) {
	c.mu.Lock()
	delete(c.records, id)
	delete(c.pending, id)
	delete(c.changes, id)
	c.mu.Unlock()
	c.connection.Load().send(request{Forget: id})
}

// Close leaves the instances running. A keeper that has none exits.
func (c *Client) Close() {
	kc := c.detach()
	if kc == nil {
		return
	}
	if slices.ContainsFunc(c.Records(), running) {
		kc.close(0)
	} else {
		kc.close(time.Second)
	}
}

func running(record Record) bool { return !record.Ended }

func (c *Client) detach() *connection {
	c.cancel()
	c.done.Wait()
	return c.connection.Swap(nil)
}

// Interrupt closes the client, stops every instance, and returns once they and the keeper have exited.
// Their records say that they were interrupted.
func (c *Client) Interrupt() error {
	kc := c.detach()
	records := c.Records()
	boot, err := process.BootID()
	if err != nil {
		return err
	}
	for range 3 { // The keeper may be killed meanwhile.
		if kc == nil {
			kc, records, err = openConnection(context.Background(), c.dir)
			if err != nil {
				return err
			}
		}
		var longest time.Duration
		for _, record := range records {
			longest = max(longest, record.StopTimeout)
		}
		_ = kc.conn.SetWriteDeadline(time.Now().Add(time.Minute))
		kc.send(request{Interrupt: true})
		kc.close(longest + time.Minute)
		if kc.keeper.Alive() {
			return fmt.Errorf("some processes have survived SIGKILL; the keeper, PID %d, goes on trying", kc.keeper.PID)
		}
		records, err = c.dir.load()
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		if !slices.ContainsFunc(records, func(r Record) bool { return running(r) && r.Boot == boot }) {
			return nil
		}
		kc = nil
	}
	return fmt.Errorf("the keeper keeps dying, so instances may still run; see %s", c.dir.ownLog())
}
