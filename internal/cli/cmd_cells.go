package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

func cellsCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:   "cells",
		Short: "List the cells, and how full they are",
		Long: `List the cells, with their state and how much of their memory is reserved. Columns for
tasks, disk, stacks and unknown instances follow if any cell has some.`,
		Example:    "  belay cells\n  belay cells -o json",
		SuggestFor: []string{"nodes"},
	}, runCells)
}

var runCells = listAll(rpc.ListCells, (*apiv1.ListCellsResponse).GetCells, toJSON[cellJSON], cellTable,
	"There are no cells. Start one with `belay cell`.")

func cellTable(all []*apiv1.Cell, _ time.Time) []screen.Line {
	header := []string{
		"CELL", "STATE", "INSTANCES", "MEMORY", "IP", "ZONE", "TAGS", "VERSION",
		// The optional columns come last, so that the others keep their places.
		titleIfAny("TASKS", all, func(c *apiv1.Cell) bool { return c.GetTasks() > 0 }),
		titleIfAny("DISK", all, func(c *apiv1.Cell) bool { return c.GetDisk() > 0 }),
		titleIfAny("STACKS", all, func(c *apiv1.Cell) bool { return len(c.GetStacks()) > 0 }),
		titleIfAny("UNKNOWN", all, func(c *apiv1.Cell) bool { return c.GetUnknown() > 0 }),
	}
	return screen.Table(header, all, func(c *apiv1.Cell) []screen.Span {
		return []screen.Span{
			plain(c.GetName()),
			stateSpan(enumWord(c.GetState())),
			numberCell(c.GetInstances()),
			plain(roundSize(c.GetMemoryReserved()) + "/" + roundSize(c.GetMemory())),
			plain(c.GetIp()),
			plain(c.GetZone()),
			listCell(c.GetTags()),
			plain(c.GetVersion()),
			numberCell(c.GetTasks()),
			plain(roundSize(c.GetDiskReserved()) + "/" + roundSize(c.GetDisk())),
			listCell(c.GetStacks()),
			numberCell(c.GetUnknown()),
		}
	})
}
