// Package keeper is the small detached process that owns a cell's instances, and the agent's client of it.
//
// The keeper spawns an ID at most once, after syncing a marker. It keeps each instance's output, carries
// out its stop, and holds its exit on disk until told to forget it, all with or without an agent. It
// decides nothing. If it is killed, its instances run on and the next keeper takes them up.
//
// It knows nothing of the API.
package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/platform/wait"
)

// Command is the first argument of a belay process that is to be a keeper.
const Command = "keeper"

// firstSession is the descriptor on which a new keeper finds the agent that started it.
const firstSession = 3

// maxDiskCalls bounds the calls that wait for the disk, since each takes a thread that the runtime never ends.
const maxDiskCalls = 4

type keeper struct {
	dir      folder
	log      *slog.Logger
	boot     string
	self     process.Identity
	lock     *flock.Flock
	listener *net.UnixListener
	null     *os.File
	reaper   *process.Reaper
	logs     *logs.Store
	markers  wait.Coalescer
	disk     *semaphore.Weighted

	workers sync.WaitGroup
	// wake has the main loop look at busy and session again.
	wake chan struct{}

	mu        sync.Mutex
	busy      int
	instances map[string]*instance
	session   *session
}

// Main runs a keeper, given the arguments after Command, and returns its exit code.
func Main(args []string) int {
	if len(args) == 2 && args[0] == relayArgument {
		return relay(args[1])
	}
	var stat unix.Stat_t
	if len(args) != 1 || unix.Fstat(firstSession, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		fmt.Fprintln(os.Stderr, "belay: a cell starts its own keeper; run `belay up` or `belay cell`")
		return 2
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	agent, err := unixConn(os.NewFile(firstSession, "agent"))
	if err != nil {
		log.Error("cannot reach the agent", "error", err)
		return 1
	}
	detach()
	k := &keeper{
		dir:       folder(args[0]),
		log:       log,
		disk:      semaphore.NewWeighted(maxDiskCalls),
		wake:      make(chan struct{}, 1),
		instances: map[string]*instance{},
	}
	if err := k.open(); err != nil {
		log.Error("cannot start", "error", err)
		_ = json.NewEncoder(agent).Encode(event{Welcome: &welcome{Version: protocolVersion, Failure: err.Error()}})
		return 1
	}
	k.serve(agent)
	return 0
}

func unixConn(socket *os.File) (*net.UnixConn, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("not a unix socket"), conn.Close())
	}
	return unixConn, nil
}

// detach names the process, and closes the descriptors that it has inherited by accident.
func detach() {
	// A signal meant for every belay process must not cost the instances their exit codes.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM)
	_ = os.WriteFile("/proc/self/comm", []byte("belay-keeper"), 0)
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

func (k *keeper) open() (err error) {
	// The last keeper may be on its way out.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	k.lock = flock.New(k.dir.lock())
	if _, err := k.lock.TryLockContext(ctx, 5*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("another keeper holds %s but does not answer; kill it, which leaves its instances running",
			k.dir.lock())
	} else if err != nil {
		return err
	}
	k.boot, err = process.BootID()
	if err != nil {
		return err
	}
	k.self, err = process.Identify(os.Getpid())
	if err != nil {
		return err
	}
	k.null, err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	k.reaper, err = process.NewReaper()
	if err != nil {
		return err
	}
	k.logs, err = logs.OpenStore(LogDir(string(k.dir)), logs.DefaultLimits())
	if err != nil {
		return err
	}
	k.listener, err = withSocket(k.dir, func(address string) (*net.UnixListener, error) {
		_ = os.Remove(address)
		return net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
	})
	if err != nil {
		return err
	}
	k.listener.SetUnlinkOnClose(false) // By then its address leads somewhere else.
	return k.resumeAll()
}

func (k *keeper) resumeAll() error {
	records, err := k.dir.load()
	if err != nil {
		return err
	}
	var ending []*instance
	// An instance that ends prunes logs, which must wait until all that are in use have been resumed.
	_ = k.disk.Acquire(context.Background(), maxDiskCalls)
	for _, record := range records {
		if in := k.resume(record); in != nil {
			ending = append(ending, in)
		}
	}
	k.logs.Prune(time.Now())
	k.disk.Release(maxDiskCalls)
	// The agent should not hear of a dead instance as a running one.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, in := range ending {
		wait.On(ctx, in.ended)
	}
	return nil
}

// serve returns when there is no agent and no process.
func (k *keeper) serve(first *net.UnixConn) {
	k.runBusy(func() { k.serveConn(first) })
	var acceptor sync.WaitGroup
	acceptor.Go(k.accept)
	prune := time.Tick(10 * time.Minute)
	for {
		k.mu.Lock()
		idle, noAgent := k.busy == 0, k.session == nil
		if idle {
			k.busy = closed
		}
		k.mu.Unlock()
		if idle {
			break
		}
		var check <-chan time.Time
		if noAgent {
			check = time.After(time.Second)
		}
		select {
		case <-k.wake:
		case now := <-prune:
			k.logs.Prune(now)
		case <-check:
			if k.abandoned() {
				k.interrupt("the cell's folder was deleted")
			}
		}
	}
	_ = k.listener.Close()
	acceptor.Wait()
	k.workers.Wait()
	k.reaper.Close()
	_ = k.lock.Close()
}

// abandoned reports that no agent can find this keeper any more.
func (k *keeper) abandoned() bool {
	there, err := os.Stat(k.dir.lock())
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)
	}
	held, err := k.lock.Stat()
	return err == nil && !os.SameFile(held, there)
}

// closed is the value of busy once the keeper has decided to exit.
const closed = -1

// runBusy runs something that the keeper must stay for, unless it is too late.
func (k *keeper) runBusy(do func()) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.busy == closed {
		return false
	}
	k.busy++
	k.workers.Go(func() {
		do()
		k.mu.Lock()
		k.busy--
		k.mu.Unlock()
		wait.Poke(k.wake)
	})
	return true
}

func (k *keeper) withDisk(do func() error) error {
	_ = k.disk.Acquire(context.Background(), 1)
	defer k.disk.Release(1)
	return do()
}

func (k *keeper) instance(id string) *instance {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.instances[id]
}

func (k *keeper) allInstances() []*instance {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.instances))
}

func (k *keeper) interrupt(why string) {
	for _, in := range k.allInstances() {
		in.stop(why)
	}
}
