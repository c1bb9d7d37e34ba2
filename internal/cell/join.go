package cell

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/platform/buildinfo"
	"github.com/belay-run/belay/internal/platform/wait"
)

// join makes this run the cell's, in place of whichever the server has. It is refused if this run has joined
// before, unless the store has lost that.
func (a *agent) join(ctx context.Context) error {
	a.joining.Lock()
	defer a.joining.Unlock()
	request := &apiv1.JoinCellRequest{
		Run:       a.run,
		Ip:        a.IP.String(),
		Memory:    a.Memory,
		Disk:      a.Disk,
		Zone:      a.Zone,
		Tags:      a.Tags,
		Stacks:    a.Stacks,
		FirstPort: a.FirstPort,
		LastPort:  a.LastPort,
		Version:   buildinfo.Version(),
		Joined:    a.joined,
		Abilities: a.abilities.Load(),
	}
	for {
		var response *apiv1.JoinCellResponse
		err := client.Retry(ctx, a.logOutage, func(ctx context.Context) (err error) {
			ctx, cancel := context.WithTimeout(ctx, client.CallTimeout)
			defer cancel()
			response, err = a.Client.Cells.JoinCell(ctx, request)
			return err
		})
		if err != nil {
			return &refusalError{cell: a.Name, cause: err}
		}
		if response.Holder == nil {
			a.joined = response.GetJoined()
			return nil
		}
		request.Holder = response.GetHolder()
	}
}

// retry is client.Retry for a cell that has joined, which gives up only if it is no longer that cell.
func (a *agent) retry(ctx context.Context, failed func(error), attempt func(context.Context) error) error {
	for first := true; ; first = false {
		err := client.Retry(ctx, failed, attempt)
		if err == nil || ctx.Err() != nil {
			return err
		}
		code := connect.CodeOf(err)
		if code == connect.CodeUnauthenticated || errors.Is(err, client.ErrOtherCluster) {
			return &refusalError{cell: a.Name, cause: err}
		}
		if code == connect.CodeFailedPrecondition {
			if err := a.join(ctx); err != nil {
				return err
			}
			a.Log.Warn("the store had lost this cell's join, so it has joined again")
		} else if first {
			a.Log.Error("the server refuses a call; trying again", "error", client.Explain(err))
		}
		wait.For(ctx, time.Second)
	}
}

func (a *agent) logOutage(err error) {
	a.disconnected.Store(true)
	a.Log.Warn("the cell has no server; its instances keep running", "error", client.Explain(err))
}

// refusalError says that the server will not have this run of the cell.
type refusalError struct {
	cell  string
	cause error
}

func (e *refusalError) Unwrap() error { return e.cause }

func (e *refusalError) Error() string {
	text := fmt.Sprintf("the server refuses cell %s: %s", e.cell, client.Explain(e.cause))
	if connect.CodeOf(e.cause) == connect.CodeUnauthenticated {
		text += "; if it was forgotten, or joined after the point that the store was restored to, " +
			"join again with a token from `belay token create --role cell`"
	}
	return text
}
