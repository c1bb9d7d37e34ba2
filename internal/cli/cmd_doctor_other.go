//go:build !linux

package cli

import (
	"context"

	"github.com/belay-run/belay/internal/apiv1"
)

// examineThisMachine has nothing to say of a machine that cannot run belay's daemons.
func examineThisMachine(context.Context, string) *apiv1.Examined { return nil }
