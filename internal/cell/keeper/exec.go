package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/runner/process"
)

// ErrLost says that a command has no outcome, because there was no keeper or it died.
var ErrLost = errors.New("the cell's keeper is being replaced; try again")

// Run runs a command that does not outlive the call. All that it started is killed when it exits, when ctx ends,
// and when the agent or the keeper dies.
func (c *Client) Run(ctx context.Context, r Exec, stdio [3]*os.File) (process.Exit, error) {
	conn, err := c.dir.dial()
	if err != nil {
		return process.Exit{}, ErrLost
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() {
		// The keeper answers this once the command has gone.
		_ = conn.CloseWrite()
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	})()

	rights := unix.UnixRights(int(stdio[0].Fd()), int(stdio[1].Fd()), int(stdio[2].Fd()))
	_, _, err = conn.WriteMsgUnix([]byte{forCommand}, rights, nil)
	runtime.KeepAlive(stdio)
	if err == nil {
		err = json.NewEncoder(conn).Encode(r)
	}
	// Each outcome adds its field to those before it.
	var o outcome
	for outcomes := json.NewDecoder(conn); err == nil && o.Exit == nil && o.Failure == ""; {
		err = outcomes.Decode(&o)
	}
	if err != nil && o.Started != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		o.Started.Kill()
	}
	switch {
	case ctx.Err() != nil:
		return process.Exit{}, context.Cause(ctx)
	case err != nil:
		return process.Exit{}, ErrLost
	case o.Failure != "":
		return process.Exit{}, errors.New(o.Failure)
	}
	return *o.Exit, nil
}
