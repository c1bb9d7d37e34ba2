package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
)

func uncordonCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:   "uncordon CELL",
		Short: "Let a drained cell take instances again",
		Long: `Let a drained cell take instances again. Wait until it is back and its members are
ready. Instances that left it stay where they are until "belay rebalance".

After "belay restore", this ends the store's hold. Do not use it in a drill.`,
		Example: "  belay uncordon node-2",
	}, runUncordon, cellArg)
}

func runUncordon(ctx context.Context, s *session, args []string) error {
	return runOperation(ctx, s, "", args[0], rpc.Uncordon, &apiv1.UncordonRequest{Cell: args[0]})
}
