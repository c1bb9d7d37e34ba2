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
		Args:    takes(),
	}, runRebalance)
}

func runRebalance(ctx context.Context, s *session, _ []string) error {
	response, err := write(ctx, s, rpc.Rebalance, &apiv1.RebalanceRequest{})
	if err != nil {
		return err
	}
	return s.awaitResult(ctx, "", "", response.GetOperation())
}
