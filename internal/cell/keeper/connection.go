package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/durable"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

// connection is a session with one keeper process.
type connection struct {
	conn    *net.UnixConn
	events  *json.Decoder
	keeper  process.Identity
	version int
	// child is set if this process started the keeper, and so has to reap it.
	child *os.Process

	sending sync.Mutex
}

// errNoWelcome may only mean that the keeper was exiting.
var errNoWelcome = errors.New("the keeper did not answer")

func (f folder) dial() (*net.UnixConn, error) {
	return withSocket(f, func(address string) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, &net.UnixAddr{Name: address, Net: "unix"})
	})
}

// openConnection reaches the folder's keeper, or starts one, and returns all its records.
func openConnection(ctx context.Context, dir folder) (*connection, []Record, error) {
	if conn, err := dir.dial(); err == nil {
		kc := &connection{conn: conn}
		records, err := kc.handshake(ctx)
		if !errors.Is(err, errNoWelcome) {
			return kc, records, err
		}
	}
	kc, err := spawnKeeper(dir)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot start the keeper: %w", err)
	}
	records, err := kc.handshake(ctx)
	if errors.Is(err, errNoWelcome) {
		err = fmt.Errorf("%w; see %s", err, dir.ownLog())
	}
	return kc, records, err
}

func (kc *connection) handshake(ctx context.Context) ([]Record, error) {
	const timeout = time.Minute
	_ = kc.conn.SetReadDeadline(time.Now().Add(timeout))
	defer context.AfterFunc(ctx, func() { _ = kc.conn.Close() })()
	_, _ = kc.conn.Write([]byte{forSession}) // A keeper that has failed has still said why.
	kc.events = json.NewDecoder(kc.conn)
	var first event
	err := kc.events.Decode(&first)
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("the keeper has been silent for %s; kill belay-keeper, which leaves its instances running",
			timeout)
	case err != nil || first.Welcome == nil:
		err = errNoWelcome
	case first.Welcome.Failure != "":
		err = fmt.Errorf("cannot start the keeper: %s", first.Welcome.Failure)
	default:
		kc.keeper = first.Welcome.Keeper
		kc.version = first.Welcome.Version
		return first.Records, kc.conn.SetReadDeadline(time.Time{})
	}
	kc.close(time.Second)
	return nil, err
}

func spawnKeeper(dir folder) (*connection, error) {
	for _, path := range []string{dir.home(), dir.records(), dir.pipes()} {
		if err := os.Mkdir(path, 0o700); err == nil {
			if err := durable.Sync(filepath.Dir(path)); err != nil {
				return nil, err
			}
		} else if !errors.Is(err, os.ErrExist) {
			return nil, err
		}
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(dir.ownLog()); err == nil && info.Size() > 1<<20 {
		flags |= os.O_TRUNC
	}
	log, err := os.OpenFile(dir.ownLog(), flags, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "agent")
	defer theirs.Close()
	conn, err := unixConn(os.NewFile(uintptr(pair[0]), "keeper"))
	if err != nil {
		return nil, err
	}
	child, err := os.StartProcess("/proc/self/exe", []string{os.Args[0], Command, string(dir)}, &os.ProcAttr{
		Dir: "/",
		// The keeper gets no tokens, and stays small on a machine with many cores.
		Env:   append(process.InheritedEnv("GODEBUG", "GOTRACEBACK", "GORACE", "GOCOVERDIR"), "GOMAXPROCS=2"),
		Files: []*os.File{null, log, log, firstSession: theirs},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &connection{conn: conn, child: child}, nil
}

// send leaves it to the reader of events to notice a broken connection. On a nil one it does nothing.
func (kc *connection) send(r request) {
	if kc == nil {
		return
	}
	kc.sending.Lock()
	defer kc.sending.Unlock()
	_ = json.NewEncoder(kc.conn).Encode(r)
}

// close ends the session, and reaps a keeper that exits within timeout.
func (kc *connection) close(timeout time.Duration) {
	_ = kc.conn.Close()
	if kc.child != nil && kc.keeper.PID == 0 {
		kc.keeper, _ = process.Identify(kc.child.Pid)
	}
	exited := kc.keeper.ExitsWithin(timeout)
	switch {
	case kc.child == nil:
	case exited:
		_, _ = kc.child.Wait()
	default:
		_ = kc.child.Release()
	}
}
