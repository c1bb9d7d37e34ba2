package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

// awaitResult waits for the operations that a call began on an app, on a cell or on neither, and prints the result.
func (s *session) awaitResult(ctx context.Context, app, cell string, detach bool, ids ...uint64) error {
	var all []*trackedOperation
	for _, id := range ids {
		if id == 0 {
			s.progress().Print(labeled(operationSubject(&apiv1.Operation{App: app, Cell: cell}), screen.Plain.Text("unchanged")))
		} else {
			all = append(all, trackOperation(id, app, cell))
		}
	}
	err := s.awaitOperations(ctx, all, detach)
	if s.json {
		screen.JSON(s.out, toResultJSON(all))
	}
	return err
}

func scaleCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:   "scale APP N",
		Short: "Set how many instances an app has",
		Long: `Set how many instances an app has. The others are not restarted, and those that
go first finish their requests.`,
		Example:           "  belay scale web 5\n  belay scale worker 0",
		Args:              takes("APP", "N"),
		ValidArgsFunction: completeFirst(appCandidates),
	}, func(ctx context.Context, s *session, args []string, detach bool) error {
		if err := checkApp(args[0]); err != nil {
			return err
		}
		instances, err := parseInstances(args[1])
		if err != nil {
			return err
		}
		response, err := write(ctx, s, rpc.Scale, &apiv1.ScaleRequest{App: args[0], Instances: instances})
		if err != nil {
			return err
		}
		return s.awaitResult(ctx, args[0], "", detach, response.GetOperation())
	})
}

func restartCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restart APP[/INDEX]",
		Short: "Replace an app's instances without losing a request",
		Long: `Replace an app's instances, or one of them. Each keeps serving until its
replacement is ready and routed.`,
		Example:           "  belay restart web\n  belay restart web/2 --now",
		Args:              takes("APP"),
		ValidArgsFunction: completeFirst(slotCandidates),
	}
	now := command.Flags().Bool("now", false, "unroute at once, without waiting for the replacement")
	return defineWaiting(command, func(ctx context.Context, s *session, args []string, detach bool) error {
		app, index, err := parseSlot(args[0])
		if err != nil {
			return err
		}
		response, err := write(ctx, s, rpc.Restart, &apiv1.RestartRequest{App: app, Index: index, Now: *now})
		if err != nil {
			return err
		}
		return s.awaitResult(ctx, app, "", detach, response.GetOperation())
	})
}

func rollbackCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:   "rollback APP [REVISION]",
		Short: "Go back to an earlier revision",
		Long: `Go back to a revision from "belay history", by handover. Without REVISION it is
the last one before this that was ready in every slot.`,
		Example:           "  belay rollback web\n  belay rollback web 3",
		Args:              takes("APP", "[REVISION]"),
		ValidArgsFunction: completeRollback,
	}, func(ctx context.Context, s *session, args []string, detach bool) error {
		request := &apiv1.RollbackRequest{App: args[0]}
		err := checkApp(args[0])
		if err == nil && len(args) > 1 {
			request.Revision, err = parseRevision(args[1])
		}
		if err != nil {
			return err
		}
		response, err := write(ctx, s, rpc.Rollback, request)
		if err != nil {
			return err
		}
		if note := response.GetNote(); note != "" {
			s.progress().Print(labeled(args[0], screen.Plain.Text(note)))
		}
		return s.awaitResult(ctx, args[0], "", detach, response.GetOperation())
	})
}

func deleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "delete APP",
		Short: "Stop an app and remove it",
		Long: `Take an app off its routes, let its requests finish, stop its instances and
remove it with its history. It waits until they have exited. Volumes are kept,
unless its manifest says otherwise. A SolrCloud's ZooKeeper goes after it.`,
		Example:           "  belay delete web",
		SuggestFor:        []string{"rm", "remove", "destroy"},
		Args:              takes("APP"),
		ValidArgsFunction: completeFirst(appCandidates),
	}
	force := command.Flags().Bool("force", false, "delete it even if other apps refer to it")
	return defineWaiting(command, func(ctx context.Context, s *session, args []string, detach bool) error {
		if err := checkApp(args[0]); err != nil {
			return err
		}
		status, err := readBeforeWrite(ctx, s, rpc.GetStatus, &apiv1.GetStatusRequest{App: args[0]})
		if err != nil {
			return err
		}
		response, err := write(ctx, s, rpc.Delete, &apiv1.DeleteRequest{
			App:   args[0],
			Id:    status.GetApp().GetId(),
			Force: *force,
		})
		if err != nil {
			return err
		}
		if stateful := status.GetStateful(); stateful.GetSpec().GetStateful().GetRemoveVolumes() {
			s.progress().Print(labeled(args[0],
				screen.Plain.Text("its volumes are removed with it, as its manifest asks")))
		} else if stateful != nil {
			s.progress().Print(labeled(args[0], screen.Plain.Textf("its volumes are kept; `belay volume ls %s` lists "+
				"them, and `belay volume rm` removes them", args[0])))
		}
		return s.awaitResult(ctx, args[0], "", detach, response.GetOperation())
	})
}

func pauseCommand() *cobra.Command {
	return define(&cobra.Command{
		Use:   "pause APP",
		Short: "Hold back an app's deploys and restarts",
		Long: `Hold back an app's deploys and restarts until "belay resume". It keeps serving,
and crashes, drains and scaling are still dealt with.`,
		Example:           "  belay pause web",
		Args:              takes("APP"),
		ValidArgsFunction: completeFirst(appCandidates),
	}, func(ctx context.Context, s *session, args []string) error {
		if err := checkApp(args[0]); err != nil {
			return err
		}
		if _, err := write(ctx, s, rpc.Pause, &apiv1.PauseRequest{App: args[0]}); err != nil {
			return err
		}
		s.out.Print(labeled(args[0],
			screen.Plain.Textf("paused; deploys and restarts wait for `belay resume %s`", args[0])))
		return nil
	})
}

func resumeCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:               "resume APP",
		Short:             "Let a paused app's deploys and restarts go on",
		Long:              "Let a paused app's deploys and restarts go on, and wait for them.",
		Example:           "  belay resume web",
		Args:              takes("APP"),
		ValidArgsFunction: completeFirst(appCandidates),
	}, func(ctx context.Context, s *session, args []string, detach bool) error {
		if err := checkApp(args[0]); err != nil {
			return err
		}
		response, err := write(ctx, s, rpc.Resume, &apiv1.ResumeRequest{App: args[0]})
		if err != nil {
			return err
		}
		s.progress().Print(labeled(args[0], screen.Plain.Text("resumed")))
		return s.awaitResult(ctx, args[0], "", detach, response.GetOperations()...)
	})
}

func drainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "drain CELL",
		Short: "Move everything off a cell",
		Long: `Hand a cell's instances over to other cells, and wait until the old ones have
exited. The cell gets no new instance until "belay uncordon", even after a reboot.
A stateful app's member stops, and stays stopped with its volume until then.`,
		Example:           "  belay drain node-2\n  belay drain node-2 --allow-downtime --timeout 5m",
		SuggestFor:        []string{"cordon"},
		Args:              takes("CELL"),
		ValidArgsFunction: completeFirst(cellCandidates),
	}
	allowDowntime := command.Flags().Bool("allow-downtime", false,
		"go ahead even if a recreate or stateful app has no other ready instance")
	discard := addDiscardFlag(command)
	return defineWaiting(command, func(ctx context.Context, s *session, args []string, detach bool) error {
		if err := checkMachine(args[0]); err != nil {
			return err
		}
		ids, err := discard.resolve(ctx, s, args[0])
		if err != nil {
			return err
		}
		response, err := write(ctx, s, rpc.Drain, &apiv1.DrainRequest{
			Cell:           args[0],
			AllowDowntime:  *allowDowntime,
			DiscardVolumes: ids,
		})
		if err != nil {
			return err
		}
		return s.awaitResult(ctx, "", args[0], detach, response.GetOperation())
	})
}

func uncordonCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:   "uncordon CELL",
		Short: "Let a drained cell take instances again",
		Long: `Let a drained cell take instances again, and wait until it is back. Instances that
left it stay where they are until "belay rebalance".`,
		Example:           "  belay uncordon node-2",
		Args:              takes("CELL"),
		ValidArgsFunction: completeFirst(cellCandidates),
	}, func(ctx context.Context, s *session, args []string, detach bool) error {
		if err := checkMachine(args[0]); err != nil {
			return err
		}
		response, err := write(ctx, s, rpc.Uncordon, &apiv1.UncordonRequest{Cell: args[0]})
		if err != nil {
			return err
		}
		return s.awaitResult(ctx, "", args[0], detach, response.GetOperation())
	})
}

func rebalanceCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:     "rebalance",
		Short:   "Spread instances over the cells again",
		Long:    "Move instances, by handover, so that apps are spread over zones and cells again.",
		Example: "  belay uncordon node-2 && belay rebalance",
		Args:    takes(),
	}, func(ctx context.Context, s *session, _ []string, detach bool) error {
		response, err := write(ctx, s, rpc.Rebalance, &apiv1.RebalanceRequest{})
		if err != nil {
			return err
		}
		return s.awaitResult(ctx, "", "", detach, response.GetOperation())
	})
}

func forgetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "forget NAME",
		Short: "Give up on a machine that will not return",
		Long: `Remove the cell and the routers of this name, which must have stopped, and revoke its token.
Make sure that they are gone for good: the ports held for their sake are used again.`,
		Example:           "  belay forget node-2\n  belay forget node-2 --discard-volume db/1",
		Args:              takes("NAME"),
		ValidArgsFunction: completeFirst(machineCandidates),
	}
	discard := addDiscardFlag(command)
	return define(command, func(ctx context.Context, s *session, args []string) error {
		if err := checkMachine(args[0]); err != nil {
			return err
		}
		ids, err := discard.resolve(ctx, s, args[0])
		if err != nil {
			return err
		}
		response, err := write(ctx, s, rpc.Forget, &apiv1.ForgetRequest{Name: args[0], DiscardVolumes: ids})
		if err != nil {
			return err
		}
		s.out.Print(labeled(args[0], screen.Plain.Text(forgetSummary(response))))
		return nil
	})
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
