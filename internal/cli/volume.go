package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
)

const (
	volumeRemoving = apiv1.VolumeState_VOLUME_STATE_REMOVING
	// volumePoll is the pause between two looks at volumes that are being removed.
	volumePoll = 200 * time.Millisecond
)

func volumeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "volume",
		Short: "List and remove the volumes of stateful apps",
		Long: `List and remove the volumes of stateful apps. Each is a member's folder on one cell,
and by default outlasts the member and its app.`,
		Example:    "  belay volume ls\n  belay volume rm db/2",
		SuggestFor: []string{"volumes"},
		RunE:       needsCommand("`belay volume ls`"),
	}
	command.AddCommand(volumeListCommand(), volumeRemoveCommand())
	return command
}

func volumeListCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:               "ls [APP]",
		Short:             "List volumes",
		Long:              "List the volumes of one app, which may have been deleted, or of all.",
		Example:           "  belay volume ls\n  belay volume ls db -o json",
		Args:              takes("[APP]"),
		ValidArgsFunction: completeFirst(volumeAppCandidates),
	}, func(ctx context.Context, s *session, args []string) error {
		request, none := &apiv1.ListVolumesRequest{}, "There are no volumes. Each member of a StatefulApp gets one."
		if len(args) > 0 {
			if err := checkApp(args[0]); err != nil {
				return err
			}
			request.App, none = args[0], args[0]+" has no volumes."
		}
		response, err := read(ctx, s, rpc.ListVolumes, request)
		if err != nil {
			return err
		}
		table := func(all []*apiv1.Volume) []screen.Line { return volumeTable(all, time.Now()) }
		showList(s, slices.SortedFunc(slices.Values(response.GetVolumes()), compareVolumes), toVolumeJSON, table, none)
		return nil
	})
}

// compareVolumes orders by slot, and within one puts the member's own first.
func compareVolumes(a, b *apiv1.Volume) int {
	return cmp.Or(cmp.Compare(a.GetApp(), b.GetApp()), cmp.Compare(a.GetIndex(), b.GetIndex()),
		cmp.Compare(a.GetState(), b.GetState()), cmp.Compare(a.GetId(), b.GetId()))
}

func slotOf(v *apiv1.Volume) string { return slotName(v.GetApp(), v.GetIndex()) }

func volumeTable(all []*apiv1.Volume, now time.Time) []screen.Line {
	return screen.Table([]string{"SLOT", "ID", "CELL", "STATE", "AGE"}, mapSlice(all, func(v *apiv1.Volume) []screen.Span {
		return []screen.Span{
			screen.Plain.Text(slotOf(v)), screen.Plain.Text(v.GetId()), screen.Plain.Text(v.GetCell()),
			stateSpan(enumWord(v.GetState())), ageCell(v.GetCreatedAt(), now),
		}
	}))
}

func volumeRemoveCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:   "rm ID|APP/INDEX...",
		Short: "Remove volumes, with their data",
		Long: `Remove volumes that no member has, and wait until their cells have removed the
data. It cannot be undone. A slot stands for its volume if it has only one.`,
		Example: "  belay volume rm db/2\n  belay volume rm k3xq7d2mwf5a p7mc2hw4tr6e --detach",
		Args: func(command *cobra.Command, args []string) error {
			return takes("ID or APP/INDEX")(command, args[:min(len(args), 1)])
		},
		ValidArgsFunction: func(
			command *cobra.Command, args []string, typed string,
		) ([]cobra.Completion, cobra.ShellCompDirective) {
			return complete(command.Context(), removableVolumeCandidates(args), typed), cobra.ShellCompDirectiveNoFileComp
		},
	}, func(ctx context.Context, s *session, args []string, detach bool) error {
		names := slices.Clone(args)
		for i, name := range args {
			err := checkExisting("volume ID", name)
			if strings.Contains(name, "/") {
				names[i], err = parseMember(name)
			}
			if err != nil {
				return err
			}
		}
		response, err := readBeforeWrite(ctx, s, rpc.ListVolumes, &apiv1.ListVolumesRequest{})
		if err != nil {
			return err
		}
		chosen, err := chooseVolumes(response.GetVolumes(), names)
		if err != nil {
			return err
		}
		return s.removeVolumes(ctx, chosen, detach)
	})
}

// chooseVolumes finds the volume that each ID or slot names. Those in use come first, so that the server
// refuses them before anything has been removed.
func chooseVolumes(all []*apiv1.Volume, names []string) ([]*apiv1.Volume, error) {
	var chosen []*apiv1.Volume
	for _, name := range names {
		found := slices.DeleteFunc(slices.Clone(all), func(v *apiv1.Volume) bool {
			return v.GetId() != name && slotOf(v) != name
		})
		slices.SortFunc(found, compareVolumes)
		switch {
		case len(found) > 1:
			return nil, fmt.Errorf("%s has %d volumes: %s; give the ID of the one to remove",
				name, len(found), strings.Join(mapSlice(found, func(v *apiv1.Volume) string {
					return fmt.Sprintf("%s (%s, on %s)", v.GetId(), enumWord(v.GetState()), v.GetCell())
				}), ", "))
		case len(found) == 0 && slices.ContainsFunc(all, func(v *apiv1.Volume) bool { return v.GetApp() == name }):
			return nil, fmt.Errorf("%[1]s is an app, not a volume; name each as %[1]s/INDEX, "+
				"or by its ID from `belay volume ls %[1]s`", name)
		case len(found) == 0:
			return nil, fmt.Errorf("there is no volume %s; `belay volume ls` lists them", model.Quote(name))
		case !slices.Contains(chosen, found[0]):
			chosen = append(chosen, found[0])
		}
	}
	slices.SortStableFunc(chosen, func(a, b *apiv1.Volume) int { return cmp.Compare(a.GetState(), b.GetState()) })
	return chosen, nil
}

func (s *session) removeVolumes(ctx context.Context, chosen []*apiv1.Volume, detach bool) error {
	for _, v := range chosen {
		if _, err := write(ctx, s, rpc.RemoveVolume, &apiv1.RemoveVolumeRequest{Id: v.GetId()}); err != nil {
			return err
		}
		v.State = volumeRemoving
		s.progress().Print(labeled(slotOf(v),
			screen.Plain.Textf("removing the volume %s from cell %s", v.GetId(), v.GetCell())))
	}
	left := chosen
	var err error
	if !detach {
		left, err = s.awaitRemoval(ctx, chosen)
	}
	if s.json {
		screen.JSON(s.out, mapSlice(chosen, func(v *apiv1.Volume) volumeJSON {
			shown := toVolumeJSON(v)
			if !slices.Contains(left, v) {
				shown.State = "removed"
			}
			return shown
		}))
	}
	return err
}

// awaitRemoval waits, through any outage, until the volumes' records have gone. It returns those that have not.
func (s *session) awaitRemoval(ctx context.Context, chosen []*apiv1.Volume) ([]*apiv1.Volume, error) {
	left := slices.Clone(chosen)
	err := client.Retry(ctx, func(err error) { s.warn(outageNotice(err)) }, func(ctx context.Context) error {
		for {
			response, err := call(ctx, s, rpc.ListVolumes, &apiv1.ListVolumesRequest{})
			if err != nil {
				return err
			}
			for _, v := range slices.Clone(left) {
				at := slices.IndexFunc(response.GetVolumes(), func(other *apiv1.Volume) bool {
					return other.GetId() == v.GetId()
				})
				if at < 0 {
					left = slices.DeleteFunc(left, func(other *apiv1.Volume) bool { return other == v })
					s.progress().Print(labeled(slotOf(v), screen.Green.Text("removed")))
				} else {
					v.State = response.GetVolumes()[at].GetState()
					if v.State != volumeRemoving {
						return fmt.Errorf("the store has lost the removal of the volume %s; run the command again",
							v.GetId())
					}
				}
			}
			if len(left) == 0 {
				return nil
			}
			select {
			case <-time.After(volumePoll):
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	})
	if err == nil || ctx.Err() == nil {
		return left, err
	}
	lines := mapSlice(left, func(v *apiv1.Volume) screen.Line {
		return screen.Linef("  %s: cell %s has yet to remove %s", slotOf(v), v.GetCell(), v.GetId())
	})
	return left, interrupted(ctx,
		plural(len(left), "volume")+":\n"+joinLines(lines)+
			"\nThe removal goes on; see `belay volume ls` and `belay cells`.")
}
