package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
)

type drainFlags struct {
	allowDowntime bool
	discard       *discardFlag
}

func drainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "drain CELL",
		Short: "Move everything off a cell",
		Long: `Hand a cell's instances over to other cells, and wait until the old ones have
exited. The cell gets no new instance until "belay uncordon", even after a reboot.

A stateful app's member stops, and stays stopped with its volume until then. With
--discard-volume it starts on another cell, with an empty volume.

It also waits for a load balancer to leave the machine's router. So you can drain a
machine that has only a router.`,
		Example:    "  belay drain node-2\n  belay drain node-2 --allow-downtime --timeout 5m",
		SuggestFor: []string{"cordon"},
	}
	f := drainFlags{discard: addDiscardFlag(command)}
	command.Flags().BoolVar(&f.allowDowntime, "allow-downtime", false,
		"go ahead even if a recreate or stateful app has no other ready instance")
	return defineWaiting(command, f.run, cellArg)
}

func (f *drainFlags) run(ctx context.Context, s *session, args []string) error {
	cell := args[0]
	ids, err := f.discard.resolve(ctx, s, cell)
	if err != nil {
		return err
	}
	request := &apiv1.DrainRequest{Cell: cell, AllowDowntime: f.allowDowntime, DiscardVolumes: ids}
	return runOperation(ctx, s, "", cell, rpc.Drain, request)
}
