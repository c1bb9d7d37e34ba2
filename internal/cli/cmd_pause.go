package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
)

func pauseCommand() *cobra.Command {
	return define(&cobra.Command{
		Use:   "pause APP",
		Short: "Hold back an app's deploys and restarts",
		Long: `Hold back an app's deploys and restarts until "belay resume". It keeps serving,
and crashes, drains and scaling are still dealt with.`,
		Example: "  belay pause web",
	}, runPause, appArg)
}

func runPause(ctx context.Context, s *session, args []string) error {
	if _, err := write(ctx, s, rpc.Pause, &apiv1.PauseRequest{App: args[0]}); err != nil {
		return err
	}
	s.reportf(args[0], "paused; deploys and restarts wait for `belay resume %s`", args[0])
	return nil
}
