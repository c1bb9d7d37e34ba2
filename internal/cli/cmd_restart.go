package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
)

type restartFlags struct{ now bool }

func restartCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restart APP[/INDEX]",
		Short: "Replace an app's instances without losing a request",
		Long: `Replace an app's instances, or one of them. Each keeps serving until its
replacement is ready and routed. A stateful app's members stop first, one at a time.

With --now, the replacement starts without waiting for the old instance to exit. A
member skips its guards, but still exits first.`,
		Example: "  belay restart web\n  belay restart web/2 --now",
	}
	var f restartFlags
	command.Flags().BoolVar(&f.now, "now", false, "unroute at once, without waiting for the replacement")
	return defineWaiting(command, f.run, slotArg)
}

func (f *restartFlags) run(ctx context.Context, s *session, args []string) error {
	app, index, err := parseSlot(args[0])
	if err != nil {
		return err
	}
	return runOperation(ctx, s, app, "", rpc.Restart, &apiv1.RestartRequest{App: app, Index: index, Now: f.now})
}
