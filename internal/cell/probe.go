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

	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/runner/keeper"
	"github.com/belay-run/belay/internal/runner/probe"
	"github.com/belay-run/belay/internal/runner/process"
)

const probeCommand = "the probe's command"

// check makes one check. A problem is worded the same each time, and is empty for a pass.
func (a *agent) check(parent context.Context, p *model.Probe, n note) (problem string, _ error) {
	timeout := p.GetTimeout().AsDuration()
	if p.GetCommand() == nil {
		h2c := n.Checks.GetProtocol() == model.Protocol_PROTOCOL_H2C
		c := probe.Check{Address: n.Address, Variable: "PORT", Path: p.GetHttp(), H2C: h2c, LastStatus: 399, Timeout: timeout}
		if ports := n.Lodging.Ports; len(ports) > 0 {
			c.Inner = ports[0].Inner
		}
		return c.Run(parent)
	}
	ctx, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	switch problem, err := a.checkCommand(ctx, p.GetCommand(), n); {
	case parent.Err() != nil, errors.Is(err, keeper.ErrLost), errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return "", probe.ErrNoVerdict
	case problem != "":
		return problem, nil
	case err == nil:
		return "", nil
	case ctx.Err() != nil:
		return fmt.Sprintf("%s took over %s", probeCommand, timeout), nil
	default:
		return fmt.Sprintf("%s failed: %v", probeCommand, err), nil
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
	stderr, lastWords := null, func() string { return "" }
	// Only a member's is heard. Its start may take hours, and other apps have too many instances to store each one's words.
	if n.isMember() {
		if stderr, lastWords, err = overhear(n.Setting.User); err != nil {
			return "", err
		}
	}
	exit, err := a.keeper.Run(ctx, command, [3]*os.File{null, null, stderr}, false)
	words := lastWords()
	if err != nil || exit.Code == 0 {
		return "", err
	}
	return cmp.Or(words, probeCommand+" "+exit.String()), nil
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
			if line = strings.TrimSpace(line); line != "" {
				return line
			}
		}
		return ""
	}, nil
}
