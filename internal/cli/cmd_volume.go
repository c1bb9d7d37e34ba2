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
	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	volumeUsed     = apiv1.VolumeState_VOLUME_STATE_USED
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
		Use:   "ls [APP]",
		Short: "List volumes",
		Long: `List the volumes of one app or of all, with their slot, cell and state. Those of deleted
apps are listed too.`,
		Example: "  belay volume ls\n  belay volume ls db -o json",
	}, runVolumeList, argument{optional: true, check: checkApp, complete: volumeAppCandidates})
}

func runVolumeList(ctx context.Context, s *session, args []string) error {
	app := optionalArg(args)
	response, err := read(ctx, s, rpc.ListVolumes, &apiv1.ListVolumesRequest{App: app})
	if err != nil {
		return err
	}
	slices.SortFunc(response.Volumes, compareVolumes)
	ifEmpty := emptyNotice(app, "volumes", "Each member of a StatefulApp gets one.")
	showList(s, response.Volumes, toJSON[volumeJSON], volumeTable, ifEmpty)
	return nil
}

// compareVolumes orders by slot, and within one puts the member's own first.
func compareVolumes(a, b *apiv1.Volume) int {
	return cmp.Or(cmp.Compare(a.GetApp(), b.GetApp()), cmp.Compare(a.GetIndex(), b.GetIndex()),
		cmp.Compare(a.GetState(), b.GetState()), cmp.Compare(a.GetId(), b.GetId()))
}

func slotOf(v *apiv1.Volume) string { return slotName(v.GetApp(), v.GetIndex()) }

func volumeTable(all []*apiv1.Volume, now time.Time) []screen.Line {
	return screen.Table([]string{"SLOT", "ID", "CELL", "STATE", "AGE"}, all, func(v *apiv1.Volume) []screen.Span {
		return []screen.Span{
			plain(slotOf(v)),
			plain(v.GetId()),
			plain(v.GetCell()),
			stateSpan(enumWord(v.GetState())),
			ageCell(v.GetCreatedAt(), now),
		}
	})
}

func volumeRemoveCommand() *cobra.Command {
	return defineWaiting(&cobra.Command{
		Use:   "rm ID|APP/INDEX...",
		Short: "Remove volumes, with their data",
		Long: `Remove volumes that no member has, and wait until their cells have removed the
data. It cannot be undone.

A slot stands for its volume, and is refused if it has several. If a name is wrong, or a
member has one of the volumes, none is removed.

With --detach it returns once the volumes are marked. A cell that is away removes its
own when it returns. After --timeout it names the cells that have yet to answer, and the
removal goes on.`,
		Example:           "  belay volume rm db/2\n  belay volume rm k3xq7d2mwf5a p7mc2hw4tr6e --detach",
		Args:              takesMany("ID or APP/INDEX"),
		ValidArgsFunction: completeAny(removableVolumeCandidates),
	}, runVolumeRemove)
}

func runVolumeRemove(ctx context.Context, s *session, args []string) error {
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
	return s.removeVolumes(ctx, chosen)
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
			choices := mapSlice(found, func(v *apiv1.Volume) string {
				return fmt.Sprintf("%s (%s, on %s)", v.GetId(), enumWord(v.GetState()), v.GetCell())
			})
			return nil, fmt.Errorf("%s has %d volumes: %s; give the ID of the one to remove",
				name, len(found), strings.Join(choices, ", "))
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

func (s *session) removeVolumes(ctx context.Context, chosen []*apiv1.Volume) error {
	for _, v := range chosen {
		if _, err := write(ctx, s, rpc.RemoveVolume, &apiv1.RemoveVolumeRequest{Id: v.GetId()}); err != nil {
			return err
		}
		v.State = volumeRemoving
		s.reportf(slotOf(v), "removing the volume %s from cell %s", v.GetId(), v.GetCell())
	}
	left := chosen
	var err error
	if !s.detach {
		left, err = s.awaitRemoval(ctx, chosen)
	}
	if s.json {
		screen.JSON(s.out, mapSlice(chosen, func(v *apiv1.Volume) volumeJSON {
			shown := toJSON[volumeJSON](v)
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
	err := client.Retry(ctx, s.warnOfOutage, func(ctx context.Context) error {
		for {
			response, err := call(ctx, s, rpc.ListVolumes, &apiv1.ListVolumesRequest{})
			if err != nil {
				return err
			}
			left, err = s.dropRemoved(left, response.GetVolumes())
			if err != nil || len(left) == 0 {
				return err
			}
			if !wait.For(ctx, volumePoll) {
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
	const next = "The removal goes on; see `belay volume ls` and `belay cells`."
	return left, interrupted(ctx, plural(len(left), "volume")+":\n"+joinLines(lines)+"\n"+next)
}

// dropRemoved reports the volumes that the server no longer lists, and returns the others.
func (s *session) dropRemoved(removing, listed []*apiv1.Volume) (left []*apiv1.Volume, err error) {
	for _, v := range removing {
		at := slices.IndexFunc(listed, func(other *apiv1.Volume) bool { return other.GetId() == v.GetId() })
		if at < 0 {
			s.progress().Print(labeled(slotOf(v), screen.Green.Text("removed")))
			continue
		}
		left = append(left, v)
		v.State = listed[at].GetState()
		if v.State != volumeRemoving && err == nil {
			err = fmt.Errorf("the store has lost the removal of the volume %s; run the command again", v.GetId())
		}
	}
	return left, err
}
