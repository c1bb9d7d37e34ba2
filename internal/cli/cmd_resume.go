package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
)

func resumeCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:     "resume APP",
		Short:   "Let a paused app's deploys and restarts go on",
		Long:    "Let a paused app's deploys and restarts go on, and wait for them.",
		Example: "  belay resume web",
	}, runResume, appArg)
}

func runResume(ctx context.Context, s *session, args []string) error {
	response, err := write(ctx, s, rpc.Resume, &apiv1.ResumeRequest{App: args[0]})
	if err != nil {
		return err
	}
	s.reportf(args[0], "resumed")
	return s.awaitResult(ctx, args[0], "", response.GetOperations()...)
}
