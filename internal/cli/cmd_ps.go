package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

type psFlags struct{ noUsage bool }

func psCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "ps [APP]",
		Short: "List instances, with their CPU and memory",
		Long: `List the instances of one app, or of all. During a handover a slot has several,
each in its own role. The role "unknown" is for what a cell runs and the store has
lost; see "belay prune".

CPU and MEMORY cover all of an instance's processes, and 100% is one core. They
show "-" if its cell does not answer in time. The column ABOUT appears if a member of a
stateful app says something about itself.`,
		Example: "  belay ps\n  belay ps web -o json",
	}
	var f psFlags
	command.Flags().BoolVar(&f.noUsage, "no-usage", false, "leave out CPU and memory, and so ask no cell")
	return defineWithJSON(command, f.run, optionalAppArg)
}

func (f *psFlags) run(ctx context.Context, s *session, args []string) error {
	app := optionalArg(args)
	response, err := read(ctx, s, rpc.ListInstances, &apiv1.ListInstancesRequest{App: app, Usage: !f.noUsage})
	if err != nil {
		return err
	}
	table := func(all []*apiv1.Instance, now time.Time) []screen.Line { return instanceTable(all, now, !f.noUsage) }
	showList(s, response.GetInstances(), toPsJSON, table, emptyNotice(app, "instances", startHint))
	return nil
}

func instanceTable(all []*apiv1.Instance, now time.Time, withUsage bool) []screen.Line {
	var cpuTitle, memoryTitle string
	if withUsage {
		cpuTitle, memoryTitle = "CPU", "MEMORY"
	}
	header := []string{
		"SLOT", "ID", "CELL", "STATE", "ROLE", "READY", "REV", "PID", "ADDRESS", "CRASHES", "AGE",
		cpuTitle, memoryTitle,
		titleIfAny("ABOUT", all, func(i *apiv1.Instance) bool { return i.GetAbout() != "" }),
	}
	return screen.Table(header, all, func(i *apiv1.Instance) []screen.Span {
		slot := slotName(i.GetApp(), i.GetIndex())
		if i.GetTask() != "" {
			slot = "task/" + i.GetTask()
		}
		var pid, cpu, memory screen.Span
		if i.GetPid() != 0 {
			pid = numberCell(i.GetPid())
		}
		if usage := i.GetUsage(); usage != nil {
			cpu = plainf("%.1f%%", 100*usage.GetCpu())
			memory = plain(roundSize(usage.GetMemory()))
		}
		return []screen.Span{
			plain(slot),
			plain(i.GetId()),
			plain(i.GetCell()),
			stateSpan(enumWord(i.GetState())),
			stateSpan(enumWord(i.GetRole())),
			yesNo(i.GetReady()),
			numberCell(i.GetRevision()),
			pid,
			plain(i.GetAddress()),
			numberCell(i.GetCrashes()),
			ageCell(i.GetCreatedAt(), now),
			cpu,
			memory,
			plain(i.GetAbout()),
		}
	})
}
