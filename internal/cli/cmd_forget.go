package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
)

func forgetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "forget NAME",
		Short: "Give up on a machine that will not return",
		Long: `Remove the cell and the routers of this name, and revoke the machine's token. Make sure
that they are gone for good: the ports held for their sake are used again.

They must have been silent for 5 seconds, and the command waits for that. A drained cell
with no router need not be silent, and exits once it is forgotten.

It exits 0 only if nothing of that name is left. If a part still answers, it forgets
the silent ones, says which is which, and exits 1.

Each member whose volume is on the cell needs --discard-volume. That member then starts
on another cell, with an empty volume.

After "belay restore", this may end the store's hold. Do not use it in a drill.`,
		Example: "  belay forget node-2\n  belay forget node-2 --discard-volume db/1",
	}
	return define(command, addDiscardFlag(command).runForget, argument{
		name:     "NAME",
		check:    checkMachine,
		complete: machineCandidates,
	})
}

func (f *discardFlag) runForget(ctx context.Context, s *session, args []string) error {
	ids, err := f.resolve(ctx, s, args[0])
	if err != nil {
		return err
	}
	response, err := write(ctx, s, rpc.Forget, &apiv1.ForgetRequest{Name: args[0], DiscardVolumes: ids})
	if err != nil {
		return err
	}
	s.reportf(args[0], "%s", forgetSummary(response))
	return nil
}

func forgetSummary(response *apiv1.ForgetResponse) string {
	var parts []string
	if response.GetCell() {
		parts = append(parts, "the cell")
	}
	if response.GetRouters() > 0 {
		parts = append(parts, plural(response.GetRouters(), "router"))
	}
	if len(parts) == 0 {
		return "forgotten"
	}
	return "forgot " + strings.Join(parts, " and ")
}
