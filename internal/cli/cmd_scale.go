package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
)

func scaleCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:   "scale APP N",
		Short: "Set how many instances an app has",
		Long: `Set how many instances an app has. The others are not restarted, and those that
go first finish their requests.

If it is the first to run a revision, and that revision fails and goes back, it exits 1.`,
		Example: "  belay scale web 5\n  belay scale worker 0",
	}, runScale, appArg, argument{name: "N"})
}

func runScale(ctx context.Context, s *session, args []string) error {
	instances, err := parseInstances(args[1])
	if err != nil {
		return err
	}
	return runOperation(ctx, s, args[0], "", rpc.Scale, &apiv1.ScaleRequest{App: args[0], Instances: instances})
}
