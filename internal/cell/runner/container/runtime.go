// Package container makes a cell's containers through containerd: it pulls and prunes their images, gives
// each a network of its own through CNI, and publishes its ports on the cell's address.
//
// It does not watch or signal them. That is for the keeper, which needs only their first process, so a
// container outlives both the agent and containerd. Every removal may be repeated.
//
// It knows nothing of the API.
package container

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"google.golang.org/grpc"

	"github.com/belay-run/belay/internal/artifact/registry"
)

// DefaultSocket is where containerd listens unless it is told otherwise.
const DefaultSocket = "/run/containerd/containerd.sock"

// runDir has what must not outlast a boot. The cells of a machine share it.
const runDir = "/run/belay"

// awaitRestart has a call wait for containerd to come back, rather than fail.
var awaitRestart = []grpc.CallOption{grpc.WaitForReady(true)}

// callTimeout bounds each piece of work but a pull. It covers a restart of containerd.
const callTimeout = 2 * time.Minute

// Config says how a cell runs containers.
type Config struct {
	// Socket is containerd's.
	Socket string
	// Owner is the cell's folder, which tells its containers and images from those of any other.
	Owner string
	// IP is where ports are published, and ProxyIP the address on loopback that containers can reach.
	IP, ProxyIP netip.Addr
	// Subnet has the containers' own addresses.
	Subnet netip.Prefix
}

// Runtime is a cell's way to containerd.
type Runtime struct {
	Config
	namespace string
	firewall  firewall
	// unpublished says that the ports of running containers are yet to be published again.
	unpublished bool
	images      imagePins

	mu   sync.Mutex
	conn *connection
	// tags has the digest that each last stood for.
	tags map[string]string
}

// connection has what was found when containerd first answered.
type connection struct {
	*client.Client
	runc, snapshotter string
}

// New touches nothing.
func New(c Config) *Runtime {
	owner := sha256.Sum256([]byte(c.Owner))
	return &Runtime{
		Config:    c,
		namespace: fmt.Sprintf("belay-%x", owner[:4]),
		images:    imagePins{users: map[string]*imageUsers{}},
		tags:      map[string]string{},
	}
}

// Close leaves the containers running.
func (r *Runtime) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conn != nil {
		_ = r.conn.Close()
		r.conn = nil
	}
}

func (r *Runtime) dir() string               { return filepath.Join(runDir, r.namespace) }
func (r *Runtime) stateDir(id string) string { return filepath.Join(r.dir(), id) }

// runcState is given to containerd, which adds the namespace to it.
const runcState = runDir + "/runc"

func (r *Runtime) unreachableError() error {
	return fmt.Errorf("containerd does not answer at %s", r.Socket)
}

// connect returns a context for calls in the cell's namespace.
func (r *Runtime) connect(ctx context.Context) (context.Context, *connection, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx = namespaces.WithNamespace(ctx, r.namespace)
	if r.conn != nil {
		return ctx, r.conn, nil
	}
	if problems := r.checkHost(); len(problems) > 0 {
		return ctx, nil, problems[0]
	}
	runc, err := exec.LookPath("runc")
	if err != nil {
		return ctx, nil, err
	}
	registry.DiscardLogs()
	c, err := client.New(r.Socket, client.WithCallOpts(awaitRestart))
	if err != nil {
		return ctx, nil, r.unreachableError()
	}
	limited, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	found, err := c.IntrospectionService().Plugins(limited, `type==io.containerd.snapshotter.v1,id==overlayfs`)
	if err != nil {
		_ = c.Close()
		return ctx, nil, r.unreachableError()
	}
	snapshotter := "native" // It works on any file system, by copying.
	if plugins := found.GetPlugins(); len(plugins) > 0 && plugins[0].GetInitErr() == nil {
		snapshotter = "overlayfs"
	}
	r.conn = &connection{Client: c, runc: runc, snapshotter: cmp.Or(os.Getenv("CONTAINERD_SNAPSHOTTER"), snapshotter)}
	return ctx, r.conn, nil
}

// call does a bounded piece of work with containerd.
func (r *Runtime) call(ctx context.Context, do func(context.Context, *connection) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	ctx, conn, err := r.connect(ctx)
	if err != nil {
		return err
	}
	err = do(ctx, conn)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return r.unreachableError()
	}
	return err
}
