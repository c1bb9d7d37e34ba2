package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// prepareTimeout is for a new binary to accept its flags, and startTimeout for it to load the state and serve.
	prepareTimeout = 30 * time.Second
	startTimeout   = time.Minute
	// abortTimeout is how long one that failed to start may take to stop, before it is killed.
	abortTimeout = 10 * time.Second
)

// supervisor runs in the process that the user started, and no upgrade replaces it. It holds the listening sockets,
// handles the signals, and ends when the current daemon does. The first daemon runs in the same process. After an
// upgrade, the daemon is a child process.
type supervisor struct {
	binary   string
	sockets  *sockets
	notifier notifier
	log      *slog.Logger

	current *daemonHandle
	// stopReplaced ends stopping, which stops the daemons that have been replaced. retiring waits for them.
	stopping     context.Context
	stopReplaced context.CancelFunc
	retiring     sync.WaitGroup
	// exits receives a value when one of those has ended.
	exits chan struct{}
}

// run starts the first daemon, upgrades at each SIGHUP, and returns when the current daemon has ended.
func (s *supervisor) run(parent context.Context, first func(controlChannel) error) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	ctx, stop := untilSignal(parent, syscall.SIGINT, syscall.SIGTERM)
	defer stop(nil)
	s.stopping, s.stopReplaced = context.WithCancel(context.WithoutCancel(parent))
	s.exits = make(chan struct{}, 1)

	s.current = inProcess(first)
	s.current.send(msgStart)
	if _, err := s.current.await(ctx, msgReady); err == nil { // If it is not, the loop finds out why.
		s.notifier.ready("serving")
	}
	for ctx.Err() == nil && !s.current.ended() {
		select {
		case <-hangups:
			s.log.Info("upgrading", "binary", s.binary)
			s.notifier.reloading()
			status := "serving"
			if err := s.upgrade(ctx); err != nil {
				status = "serving; the last upgrade failed, and the log says why"
				s.log.Error("the upgrade failed, and the running belay keeps serving", "binary", s.binary, "error", err)
			}
			s.notifier.ready(status)
		case <-s.exits:
			s.current.send(msgExited)
		case <-s.current.done:
		case <-ctx.Done():
		}
	}

	s.notifier.stopping()
	// The current one goes last, since the others need its instances for their requests, and its server to deregister.
	s.sockets.close()
	s.stopReplaced()
	s.retiring.Wait()
	if errors.Is(context.Cause(ctx), errInterrupted) {
		s.current.send(msgInterrupt)
	} else {
		s.current.send(msgTerminate)
	}
	<-s.current.done
	return s.current.err
}

// upgrade replaces the current daemon with one from the binary on disk. If it fails, the current one keeps serving.
func (s *supervisor) upgrade(ctx context.Context) error {
	next, err := spawn(s.binary, s.sockets)
	if err != nil {
		return err
	}
	prepared, err := awaitWithin(ctx, next, msgPrepared, prepareTimeout)
	if err != nil {
		abort(next, 0)
		return err
	}
	s.current.send(msgYield)
	yielded, err := s.current.await(ctx, msgYielded)
	if err == nil {
		next.channel.send(message{Kind: msgStart, Handoff: yielded.Handoff})
		_, err = awaitWithin(ctx, next, msgReady, startTimeout)
	}
	if err != nil {
		abort(next, abortTimeout)
		if ctx.Err() == nil {
			s.current.send(msgResume)
			s.current.send(msgExited)
		}
		return err
	}

	s.retire(s.current)
	s.current = next
	s.log.Info("upgraded", "version", prepared.Version, "pid", next.process.Pid)
	return nil
}

func awaitWithin(ctx context.Context, h *daemonHandle, wanted messageKind, limit time.Duration) (message, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it was not %s after %s", wanted, limit))
	defer cancel()
	return h.await(ctx, wanted)
}

// abort stops a child that never served, and kills it after the timeout. It returns once the child has ended.
func abort(h *daemonHandle, timeout time.Duration) {
	h.send(msgTerminate)
	select {
	case <-h.done:
	case <-time.After(timeout):
		_ = h.process.Kill() // It may have just ended.
		<-h.done
	}
}

func (s *supervisor) retire(old *daemonHandle) {
	old.send(msgRetire)
	s.retiring.Go(func() {
		if !wait.On(s.stopping, old.done) {
			old.send(msgTerminate)
			<-old.done
		}
		if old.err != nil {
			s.log.Error("the replaced belay failed", "error", old.err)
		} else {
			s.log.Info("the replaced belay has finished")
		}
		if old.process == nil {
			debug.FreeOSMemory() // An idle supervisor would hold the first daemon's memory for minutes.
		}
		wait.Poke(s.exits)
	})
}
