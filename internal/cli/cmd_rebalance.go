package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
)

func rebalanceCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:     "rebalance",
		Short:   "Spread instances over the cells again",
		Long:    "Move instances, by handover, so that apps are spread over zones and cells again.",
		Example: "  belay uncordon node-2 && belay rebalance",
	}, runRebalance)
}

func runRebalance(ctx context.Context, s *session, _ []string) error {
	return runOperation(ctx, s, "", "", rpc.Rebalance, &apiv1.RebalanceRequest{})
}
