package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/core/model"
)

const startHint = "Start one with `belay apply` or `belay run`."

func appsCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:        "apps",
		Short:      "List the apps",
		Example:    "  belay apps\n  belay apps -o json",
		SuggestFor: []string{"ls", "list", "get"},
		Args:       takes(),
	}, func(ctx context.Context, s *session, _ []string) error {
		response, err := read(ctx, s, rpc.ListApps, &apiv1.ListAppsRequest{})
		if err != nil {
			return err
		}
		showList(s, response.GetApps(), toAppJSON, appTable, "There are no apps. "+startHint)
		return nil
	})
}

func appTable(all []*apiv1.App) []screen.Line {
	header := []string{"APP", "STATE", "READY", "REVISION", "PAUSED", "ROUTES"}
	if slices.ContainsFunc(all, func(app *apiv1.App) bool { return app.GetKind() != "App" }) {
		header = append(header, "KIND")
	}
	return screen.Table(header, mapSlice(all, func(app *apiv1.App) []screen.Span {
		return []screen.Span{
			screen.Plain.Text(app.GetName()), stateSpan(enumWord(app.GetState())), screen.Plain.Textf("%d/%d", app.GetReady(),
				app.GetInstances()),
			numberCell(app.GetRevision()), yesNo(app.GetPaused()),
			screen.Plain.Text(strings.Join(mapSlice(app.GetRoutes(), (*model.Route).Text), ",")),
			screen.Plain.Text(app.GetKind()),
		}[:len(header)]
	}))
}

func psCommand() *cobra.Command {
	var noUsage bool
	command := defineWithJSON(&cobra.Command{
		Use:   "ps [APP]",
		Short: "List instances, with their CPU and memory",
		Long: `List the instances of one app, or of all. During a handover a slot has several,
each in its own role. The role "unknown" is for what a cell runs and the store has
lost; see "belay prune".

CPU and MEMORY cover all of an instance's processes, and 100% is one core. They
show "-" if its cell does not answer in time.`,
		Example:           "  belay ps\n  belay ps web -o json",
		Args:              takes("[APP]"),
		ValidArgsFunction: completeFirst(appCandidates),
	}, func(ctx context.Context, s *session, args []string) error {
		request, none := &apiv1.ListInstancesRequest{Usage: !noUsage}, "There are no instances. "+startHint
		if len(args) > 0 {
			if err := checkApp(args[0]); err != nil {
				return err
			}
			request.App, none = args[0], args[0]+" has no instances."
		}
		response, err := read(ctx, s, rpc.ListInstances, request)
		if err != nil {
			return err
		}
		table := func(all []*apiv1.Instance) []screen.Line { return instanceTable(all, time.Now(), !noUsage) }
		showList(s, response.GetInstances(), toPsJSON, table, none)
		return nil
	})
	command.Flags().BoolVar(&noUsage, "no-usage", false, "leave out CPU and memory, and so ask no cell")
	return command
}

func instanceTable(all []*apiv1.Instance, now time.Time, withUsage bool) []screen.Line {
	header := []string{"SLOT", "ID", "CELL", "STATE", "ROLE", "READY", "REV", "PID", "ADDRESS", "CRASHES", "AGE"}
	if withUsage {
		header = append(header, "CPU", "MEMORY")
	}
	if slices.ContainsFunc(all, func(i *apiv1.Instance) bool { return i.GetAbout() != "" }) {
		header = append(header, "ABOUT")
	}
	return screen.Table(header, mapSlice(all, func(i *apiv1.Instance) []screen.Span {
		var pid screen.Span
		if i.GetPid() != 0 {
			pid = numberCell(i.GetPid())
		}
		slot := slotName(i.GetApp(), i.GetIndex())
		if i.GetTask() != "" {
			slot = "task/" + i.GetTask()
		}
		row := []screen.Span{
			screen.Plain.Text(slot), screen.Plain.Text(i.GetId()), screen.Plain.Text(i.GetCell()),
			stateSpan(enumWord(i.GetState())), stateSpan(enumWord(i.GetRole())), yesNo(i.GetReady()), numberCell(i.GetRevision()), pid,
			screen.Plain.Text(i.GetAddress()), numberCell(i.GetCrashes()), ageCell(i.GetCreatedAt(), now),
		}
		if u := i.GetUsage(); u != nil {
			row = append(row, screen.Plain.Textf("%.1f%%", 100*u.GetCpu()), screen.Plain.Text(roundSize(u.GetMemory())))
		} else if withUsage {
			row = append(row, screen.Span{}, screen.Span{})
		}
		return append(row, screen.Plain.Text(i.GetAbout()))[:len(header)]
	}))
}

func cellsCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:        "cells",
		Short:      "List the cells, and how full they are",
		Example:    "  belay cells\n  belay cells -o json",
		SuggestFor: []string{"nodes"},
		Args:       takes(),
	}, func(ctx context.Context, s *session, _ []string) error {
		response, err := read(ctx, s, rpc.ListCells, &apiv1.ListCellsRequest{})
		if err != nil {
			return err
		}
		showList(s, response.GetCells(), toCellJSON, cellTable, "There are no cells. Start one with `belay cell`.")
		return nil
	})
}

func cellTable(all []*apiv1.Cell) []screen.Line {
	header := []string{"CELL", "STATE", "INSTANCES", "MEMORY", "IP", "ZONE", "TAGS", "VERSION"}
	// These come last, so that the others keep their places.
	extras := slices.DeleteFunc([]cellColumn{
		{"TASKS", func(c *apiv1.Cell) (string, bool) { return strconv.Itoa(int(c.GetTasks())), c.GetTasks() > 0 }},
		{"DISK", func(c *apiv1.Cell) (string, bool) {
			return roundSize(c.GetDiskReserved()) + "/" + roundSize(c.GetDisk()), c.GetDisk() > 0
		}},
		{"STACKS", func(c *apiv1.Cell) (string, bool) {
			return strings.Join(c.GetStacks(), ","), len(c.GetStacks()) > 0
		}},
		{"UNKNOWN", func(c *apiv1.Cell) (string, bool) {
			return strconv.Itoa(int(c.GetUnknown())), c.GetUnknown() > 0
		}},
	}, func(column cellColumn) bool {
		return !slices.ContainsFunc(all, func(c *apiv1.Cell) bool {
			_, has := column.value(c)
			return has
		})
	})
	for _, column := range extras {
		header = append(header, column.name)
	}
	return screen.Table(header, mapSlice(all, func(c *apiv1.Cell) []screen.Span {
		row := []screen.Span{
			screen.Plain.Text(c.GetName()), stateSpan(enumWord(c.GetState())), numberCell(c.GetInstances()),
			screen.Plain.Text(roundSize(c.GetMemoryReserved()) + "/" + roundSize(c.GetMemory())),
			screen.Plain.Text(c.GetIp()),
			screen.Plain.Text(c.GetZone()), screen.Plain.Text(strings.Join(c.GetTags(), ",")),
			screen.Plain.Text(c.GetVersion()),
		}
		for _, column := range extras {
			text, _ := column.value(c)
			row = append(row, screen.Plain.Text(text))
		}
		return row
	}))
}

// cellColumn is shown only if some cell has what it tells of.
type cellColumn struct {
	name  string
	value func(*apiv1.Cell) (text string, has bool)
}

// roundSize gives a size to one decimal, with the units of a manifest.
func roundSize(bytes int64) string {
	size, unit := float64(bytes), ""
	for _, next := range []string{"K", "M", "G", "T"} {
		if size >= 1024 {
			size, unit = size/1024, next
		}
	}
	return humanize.FtoaWithDigits(size, 1) + unit
}

func routersCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:     "routers",
		Short:   "List the routers",
		Example: "  belay routers\n  belay routers -o json",
		Args:    takes(),
	}, func(ctx context.Context, s *session, _ []string) error {
		response, err := read(ctx, s, rpc.ListRouters, &apiv1.ListRoutersRequest{})
		if err != nil {
			return err
		}
		showList(s, response.GetRouters(), toRouterJSON, routerTable,
			"There are no routers. Start one with `belay router`.")
		return nil
	})
}

func routerTable(all []*apiv1.Router) []screen.Line {
	return screen.Table([]string{"ROUTER", "STATE", "ADDRESS", "HTTPS", "ID", "VERSION"},
		mapSlice(all, func(r *apiv1.Router) []screen.Span {
			return []screen.Span{
				screen.Plain.Text(r.GetName()), stateSpan(routerState(r)), screen.Plain.Text(r.GetAddress()),
				screen.Plain.Text(r.GetHttpsAddress()),
				screen.Plain.Text(r.GetId()), screen.Plain.Text(r.GetVersion()),
			}
		}))
}

func routerState(router *apiv1.Router) string {
	if router.GetLost() {
		return "lost"
	}
	return "live"
}

func numberCell(n int32) screen.Span { return screen.Plain.Text(strconv.Itoa(int(n))) }

func yesNo(yes bool) screen.Span {
	if yes {
		return screen.Plain.Text("yes")
	}
	return screen.Plain.Text("no")
}

func ageCell(then *timestamppb.Timestamp, now time.Time) screen.Span {
	if then == nil {
		return screen.Span{}
	}
	return screen.Plain.Text(age(now.Sub(then.AsTime())))
}
