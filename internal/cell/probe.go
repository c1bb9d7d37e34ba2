package cell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/probe"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

const probeCommand = "the probe's command"

// check makes one check. A problem is worded the same each time.
func (a *agent) check(ctx context.Context, p *model.Probe, n note) (probe.Result, error) {
	switch {
	case p.GetCommand() == nil:
		return n.portCheck(p).Run(ctx)
	case n.ImageCheck && p == n.Checks.GetReady():
		return a.checkAsImageSays(ctx, p, n)
	default:
		return a.runCheck(ctx, probeCommand, p, n)
	}
}

// portCheck is a probe's HTTP check, or else a TCP one.
func (n note) portCheck(p *model.Probe) probe.Check {
	c := probe.Check{
		Address: n.Address, Variable: "PORT", Path: p.GetHttp(), LastStatus: 399, Timeout: p.GetTimeout().AsDuration(),
		H2C:   n.Checks.GetProtocol() == model.Protocol_PROTOCOL_H2C,
		Hosts: n.Routes.Hosts, HTTPS: n.Routes.HTTPS, Headers: p.GetHeaders(),
		Follow: n.Checks.HasV2Defaults(), OwnHosts: n.Routes.Hosts,
	}
	if ports := n.Lodging.Ports; len(ports) > 0 {
		c.Inner = ports[0].Inner
	}
	if p.GetHost() != "" {
		c.Hosts = []string{p.GetHost()}
	} else if at := slices.Index(c.Hosts, n.Health.Host); at > 0 {
		c.Hosts = slices.Concat(c.Hosts[at:], c.Hosts[:at])
	}
	return c
}

// probeRoutes is what an app's routes mean for its HTTP checks.
type probeRoutes struct {
	Hosts []string `json:"hosts,omitempty"`
	HTTPS bool     `json:"https,omitzero"`
}

// after takes in an assignment. An instance whose app has lost its last host goes on as before, since it may refuse
// its own address as a host.
func (r probeRoutes) after(assignment *apiv1.Assignment) probeRoutes {
	if len(assignment.GetProbeHosts()) == 0 {
		return r
	}
	return probeRoutes{Hosts: assignment.GetProbeHosts(), HTTPS: assignment.GetProbeHttps()}
}

// probedLike reports whether two notes of an instance call for the same checks.
func (n note) probedLike(other note) bool {
	return n.AwaitPort == other.AwaitPort && n.Routes.HTTPS == other.Routes.HTTPS &&
		slices.Equal(n.Routes.Hosts, other.Routes.Hosts)
}

// runCheck runs a probe's command, which its problems call by a name.
func (a *agent) runCheck(parent context.Context, name string, p *model.Probe, n note) (probe.Result, error) {
	timeout := p.GetTimeout().AsDuration()
	ctx, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	switch problem, err := a.checkCommand(ctx, name, p.GetCommand(), n); {
	case parent.Err() != nil,
		errors.Is(err, keeper.ErrLost), errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return probe.Result{}, probe.ErrNoVerdict
	case err == nil:
		return probe.Result{Problem: problem}, nil
	case ctx.Err() != nil:
		return probe.Timeout(name, timeout), nil
	default:
		return probe.Result{Problem: fmt.Sprintf("%s failed: %v", name, err)}, nil
	}
}

func (a *agent) checkCommand(ctx context.Context, name string, p *model.Command, n note) (string, error) {
	command, err := n.command(p)
	if err != nil {
		return "", err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer null.Close()
	stderr, lastWords := null, func() string { return "" }
	// Only a member's is heard. Its start may take hours, and other apps have too many instances to store each one's
	// words.
	if n.isMember() {
		stderr, lastWords, err = overhear(n.Setting.User)
		if err != nil {
			return "", err
		}
	}
	exit, err := a.keeper.Run(ctx, command, [3]*os.File{null, null, stderr}, false)
	words := lastWords()
	if err != nil || exit.Code == 0 {
		return "", err
	}
	return cmp.Or(words, name+" "+exit.String()), nil
}

// overhear returns a file for a command to write to, and what closes it and gives the last line.
func overhear(user *process.User) (*os.File, func() string, error) {
	con, err := openPipes(user)
	if err != nil {
		return nil, nil, err
	}
	var said transcript
	var reader sync.WaitGroup
	reader.Go(func() { said.read(con.stderr) })
	return con.theirs[2], func() string {
		con.closeTheirs()
		_ = con.stderr.SetReadDeadline(time.Now().Add(time.Second)) // Another process may have been handed the pipe.
		reader.Wait()
		con.close()
		for _, line := range slices.Backward(excerpt(said.last)) {
			line = strings.TrimSpace(line)
			if line != "" {
				return line
			}
		}
		return ""
	}, nil
}
