package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
)

func pruneCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:   "prune [CELL]",
		Short: "Stop the instances that the server does not know",
		Long: `After a restore, or a failover that lost commits, cells keep what the store has no
record of. "belay ps" shows it with the role "unknown". This stops all of that, tasks
included, on one cell or on every cell, and waits for the exits.`,
		Example: "  belay prune\n  belay prune node-2",
	}, runPrune, argument{optional: true, check: checkMachine, complete: cellCandidates})
}

func runPrune(ctx context.Context, s *session, args []string) error {
	cell := optionalArg(args)
	return runOperation(ctx, s, "", cell, rpc.Prune, &apiv1.PruneRequest{Cell: cell})
}
