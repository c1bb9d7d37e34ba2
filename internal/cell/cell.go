// Package cell is the agent on a machine.
package cell

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"

	"github.com/belay-run/belay/internal/client"
)

// Config says what a cell is and what it offers.
type Config struct {
	Client              *client.Client
	Dir                 string
	Name                string
	IP                  netip.Addr
	Memory              int64
	Zone                string
	Tags                []string
	FirstPort, LastPort int32
	Log                 *slog.Logger
	Ready               func()
}

// ErrStopInstances, as the cause of the end of Run's context, has every instance stopped.
var ErrStopInstances = errors.New("belay was interrupted")

// Run runs the agent until ctx ends.
func Run(context.Context, Config) error { return errors.ErrUnsupported }
