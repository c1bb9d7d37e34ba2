package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
)

// discardFlag holds the slots that --discard-volume names.
type discardFlag struct{ slots []string }

func addDiscardFlag(command *cobra.Command) *discardFlag {
	var f discardFlag
	command.Flags().StringArrayVar(&f.slots, "discard-volume", nil,
		"start the member `APP/INDEX` elsewhere, without its data (repeatable)")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("discard-volume", completeAny(memberCandidates)))
	return &f
}

// resolve gives the IDs of the slots' volumes on a cell, so that a late call cannot discard a newer one.
func (f *discardFlag) resolve(ctx context.Context, s *session, cell string) ([]string, error) {
	if len(f.slots) == 0 {
		return nil, nil
	}
	slots := make([]string, len(f.slots))
	for i, text := range f.slots {
		var err error
		slots[i], err = parseMember(text)
		if err != nil {
			return nil, err
		}
	}
	response, err := readBeforeWrite(ctx, s, rpc.ListVolumes, &apiv1.ListVolumesRequest{})
	if err != nil {
		return nil, err
	}
	return volumesOn(response.GetVolumes(), cell, slots)
}

// volumesOn takes a volume that is already discarded too, so that a command can be repeated.
func volumesOn(all []*apiv1.Volume, cell string, slots []string) ([]string, error) {
	all = slices.SortedFunc(slices.Values(all), compareVolumes)
	var ids []string
	for _, slot := range slots {
		here := slices.IndexFunc(all, func(v *apiv1.Volume) bool { return slotOf(v) == slot && v.GetCell() == cell })
		anywhere := slices.IndexFunc(all, func(v *apiv1.Volume) bool { return slotOf(v) == slot })
		switch {
		case here >= 0:
			ids = append(ids, all[here].GetId())
		case anywhere >= 0:
			return nil, fmt.Errorf("the volume of %s is on cell %s, not on %s; `belay volume ls` says where each is",
				slot, all[anywhere].GetCell(), cell)
		default:
			return nil, fmt.Errorf("%s has no volume; `belay volume ls` lists them", slot)
		}
	}
	return ids, nil
}
