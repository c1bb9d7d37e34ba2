package cell

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/runner/keeper"
	"github.com/belay-run/belay/internal/runner/probe"
)

// check makes one check. A problem is worded the same each time, and is empty for a pass.
func (a *agent) check(parent context.Context, p *model.Probe, n note) (problem string, _ error) {
	timeout := p.GetTimeout().AsDuration()
	if p.GetCommand() == nil {
		h2c := n.Checks.GetProtocol() == model.Protocol_PROTOCOL_H2C
		return probe.Check{Address: n.Address, Variable: "PORT", Path: p.GetHttp(), H2C: h2c, LastStatus: 399, Timeout: timeout}.Run(parent)
	}
	ctx, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	const what = "the probe's command"
	switch problem, err := a.checkCommand(ctx, p.GetCommand(), n); {
	case parent.Err() != nil, errors.Is(err, keeper.ErrLost), errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return "", probe.ErrNoVerdict
	case problem != "":
		return what + " " + problem, nil
	case err == nil:
		return "", nil
	case ctx.Err() != nil:
		return fmt.Sprintf("%s took over %s", what, timeout), nil
	default:
		return fmt.Sprintf("%s failed: %v", what, err), nil
	}
}

func (a *agent) checkCommand(ctx context.Context, p *model.Command, n note) (string, error) {
	command, err := n.command(p)
	if err != nil {
		return "", err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer null.Close()
	exit, err := a.keeper.Run(ctx, command, [3]*os.File{null, null, null}, false)
	if err != nil || exit.Code == 0 {
		return "", err
	}
	return exit.String(), nil
}
