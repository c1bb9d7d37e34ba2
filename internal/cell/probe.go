package cell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/probe"
	"github.com/belay-run/belay/internal/core/model"
)

// The files named probe have all of the agent's part in probes. This one makes a check, probe_schedule.go says when,
// probe_health.go says what the results mean, and probe_image.go reads an image's HEALTHCHECK. Package probe speaks
// TCP and HTTP.

// check makes one check. A problem is worded the same each time, so that a repeated one is not reported again.
func (p *prober) check(ctx context.Context, spec *model.Probe) (probe.Result, error) {
	state := &p.state
	if spec.GetCommand() == nil {
		result, err := state.portCheck(spec).Run(ctx)
		state.Health.Host = cmp.Or(result.Host, state.Health.Host) // The next check begins with the host that passed.
		return result, err
	}
	if !state.ImageCheck || spec != state.Checks.GetReady() {
		return p.runCheck(ctx, "the probe's command", spec)
	}
	// Many HEALTHCHECKs pass before the app listens, so this also connects wherever belay would without one.
	if state.AwaitPort || state.Container.Listens {
		if result, err := state.portCheck(spec).Run(ctx); err != nil || result.Problem != "" {
			return result, err
		}
	}
	return p.runCheck(ctx, "the image's HEALTHCHECK", spec)
}

// portCheck is a probe's HTTP check, or else a TCP one.
func (state savedState) portCheck(p *model.Probe) probe.Check {
	c := probe.Check{
		Address:    state.Address,
		Variable:   "PORT",
		Path:       p.GetHttp(),
		LastStatus: 399,
		Timeout:    p.GetTimeout().AsDuration(),
		H2C:        state.Checks.GetProtocol() == model.Protocol_PROTOCOL_H2C,
		Hosts:      state.Routes.Hosts,
		HTTPS:      state.Routes.HTTPS,
		Headers:    p.GetHeaders(),
		Follow:     state.Checks.HasV2Defaults(),
		OwnHosts:   state.Routes.Hosts,
	}
	if ports := state.Container.Ports; len(ports) > 0 {
		c.Inner = ports[0].Inner
	}
	if p.GetHost() != "" {
		c.Hosts = []string{p.GetHost()}
	} else if at := slices.Index(c.Hosts, state.Health.Host); at > 0 {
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

// probedLike reports whether two saved states of an instance call for the same checks.
func (state savedState) probedLike(other savedState) bool {
	return state.AwaitPort == other.AwaitPort && state.Routes.HTTPS == other.Routes.HTTPS &&
		slices.Equal(state.Routes.Hosts, other.Routes.Hosts)
}

// runCheck runs a probe's command within its timeout. name is what a problem calls the command.
func (p *prober) runCheck(parent context.Context, name string, spec *model.Probe) (probe.Result, error) {
	timeout := spec.GetTimeout().AsDuration()
	ctx, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	switch problem, err := p.runCommand(ctx, name, spec.GetCommand()); {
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

// runCommand returns the problem that a probe's command has found, if any.
func (p *prober) runCommand(ctx context.Context, name string, spec *model.Command) (string, error) {
	command, err := p.state.command(spec)
	if err != nil {
		return "", err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer null.Close()
	stdio := [3]*os.File{null, null, null}
	// Only a member's own words are reported. Its start may take hours, and other apps have too many instances to store
	// the words of each.
	var output *recorder
	if p.state.isMember() {
		output, err = newRecorder(p.state.Setting.User)
		if err != nil {
			return "", err
		}
		stdio[2] = output.childEnds[2]
	}
	exit, err := p.keeper.Run(ctx, keeper.Exec{Command: command}, stdio)
	var lines []string
	if output != nil {
		lines = output.finish(time.Second)
	}
	if err != nil || exit.Code == 0 {
		return "", err
	}
	for _, line := range slices.Backward(lines) {
		if text := strings.TrimSpace(line); text != "" {
			return text, nil
		}
	}
	return name + " " + exit.String(), nil
}
