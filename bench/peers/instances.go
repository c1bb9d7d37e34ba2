package peers

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay-run/belay/bench/rig"
	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	started       = "submitted until all answer, ms"
	startedRouted = "  and all are routed, ms"
	revived       = "killed until it answers, ms"
	revivedRouted = "  through the router, ms"
	idleMemory    = "memory when idle, MB"
	eachMemory    = "memory for each instance, MB"

	// rest lets a subject finish what follows a start, so that it is not counted against the next figure.
	rest = 300 * time.Millisecond
)

var instanceRows = []row{
	{name: started}, {name: startedRouted, against: started}, {name: revived}, {name: revivedRouted, against: revived},
	{name: idleMemory}, {name: eachMemory},
}

// orchestrator starts instances of a command, each with a $PORT.
type orchestrator interface {
	submit(ctx context.Context, app string, n int, command []string) error
}

// bare starts the processes one after another, and does nothing else.
type bare struct{}

func (bare) submit(ctx context.Context, _ string, n int, command []string) error {
	for i := range n {
		process := exec.CommandContext(ctx, command[0], command[1:]...)
		process.Env = []string{"PORT=" + strconv.Itoa(20000+i)}
		if err := process.Start(); err != nil {
			return err
		}
	}
	return nil
}

// fleet is a subject's instances of the app, which announce themselves.
type fleet struct {
	orchestrator
	app           string
	announcements net.PacketConn
}

func measureInstances(ctx context.Context, t trial) (_ figures, err error) {
	f := fleet{orchestrator: bare{}, app: t.App}
	switch t.Subject {
	case "belay":
		f.orchestrator, err = startBelay(ctx, t)
	case "nomad":
		f.orchestrator, err = nomad{}, startNomad(ctx, t)
	}
	if err != nil {
		return nil, err
	}
	f.announcements, err = new(net.ListenConfig).ListenPacket(ctx, "udp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer f.announcements.Close()

	wait.For(ctx, rest)
	idle, err := overhead(t.App)
	if err != nil {
		return nil, err
	}
	all, _, err := f.start(ctx, "app", t.Instances)
	if err != nil || t.Subject == "bare" {
		return figures{started: all.answering}, err
	}
	wait.For(ctx, 3*rest)
	loaded, err := overhead(t.App)
	if err != nil {
		return nil, err
	}

	var answering, routed []float64
	for i := range t.Kills {
		one, err := f.killAndRestart(ctx, "victim"+strconv.Itoa(i))
		if err != nil {
			return nil, err
		}
		answering, routed = append(answering, one.answering), append(routed, one.routed)
	}
	taken := figures{
		started:    all.answering,
		revived:    rig.Median(answering),
		idleMemory: idle,
		eachMemory: (loaded - idle) / float64(t.Instances),
	}
	if t.Subject == "belay" {
		taken[startedRouted], taken[revivedRouted] = all.routed, rig.Median(routed)
	}
	return taken, nil
}

// times are in milliseconds. Only belay routes.
type times struct{ answering, routed float64 }

func since(began time.Time) float64 { return time.Since(began).Seconds() * 1000 }

// start also returns the PID of one of the instances.
func (f fleet) start(ctx context.Context, app string, n int) (took times, pid int, err error) {
	var submitting errgroup.Group
	began := time.Now()
	submitting.Go(func() error {
		err := f.submit(ctx, app, n, []string{f.app, f.announcements.LocalAddr().String()})
		if err != nil {
			_ = f.announcements.Close() // None will come.
		}
		return err
	})
	pid, unanswered := f.awaitAnswers(ctx, n)
	took.answering = since(began)
	if err := submitting.Wait(); err != nil {
		return took, 0, err
	}
	took.routed = since(began)
	return took, pid, unanswered
}

// killAndRestart kills the only instance of a new app, so that no back-off applies and no other can answer for it.
func (f fleet) killAndRestart(ctx context.Context, app string) (took times, err error) {
	_, pid, err := f.start(ctx, app, 1)
	if err != nil {
		return took, err
	}
	wait.For(ctx, rest)
	began := time.Now()
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return took, err
	}
	if _, err := f.awaitAnswers(ctx, 1); err != nil {
		return took, err
	}
	took.answering = since(began)
	if _, routes := f.orchestrator.(belay); routes {
		err = answers(ctx, routerAddress, hostOf(app)) // The router holds it until it has the new instance.
	}
	took.routed = since(began)
	return took, err
}

// awaitAnswers returns once n new instances have answered, each at an address of its own, with the last one's PID.
func (f fleet) awaitAnswers(ctx context.Context, n int) (pid int, err error) {
	_ = f.announcements.SetReadDeadline(time.Now().Add(time.Minute))
	message := make([]byte, 64)
	for answered := map[string]bool{}; len(answered) < n; {
		size, _, err := f.announcements.ReadFrom(message)
		if err != nil {
			return 0, fmt.Errorf("only %d of %d instances answered: %w", len(answered), n, err)
		}
		var address string
		if _, err := fmt.Sscan(string(message[:size]), &pid, &address); err != nil {
			return 0, err
		}
		if err := answers(ctx, address, ""); err != nil {
			return 0, err
		}
		answered[address] = true
	}
	return pid, nil
}
