package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

type eventsFlags struct {
	since  string
	follow bool
}

func eventsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "events",
		Short: "Show what has happened, in order",
		Long: `Show the stored events, oldest first, and who made each change. Their numbers rise by
one. A token that is limited to apps gets only their events, so for it the numbers skip.

With --since or -f it misses and repeats no event that the token may see, even through a
broken connection or a server's restart. If it cannot go on without a gap, it tells you
to resync and exits 1. That happens if the events are no longer kept, and after a
restore or a failover that has lost events that it showed.`,
		Example: "  belay events -f\n  belay events --since 1200 -o json",
	}
	var f eventsFlags
	command.Flags().StringVar(&f.since, "since", "", "show only the events after number `SEQ`")
	command.Flags().BoolVarP(&f.follow, "follow", "f", false, "go on with new events")
	return defineWithJSON(command, f.run)
}

func (f *eventsFlags) run(ctx context.Context, s *session, _ []string) error {
	var cursor *uint64
	var history string
	if s.hasFlag("since") {
		seq, err := strconv.ParseUint(f.since, 10, 64)
		if err != nil {
			return Usagef("--since %q is not an event's number, such as 1200", f.since)
		}
		cursor = &seq
	}
	request := func() *apiv1.WatchEventsRequest {
		return &apiv1.WatchEventsRequest{Since: cursor, History: history, Follow: f.follow}
	}
	toText := func(event *apiv1.Event) screen.Line { return eventLine(event, time.Local) }
	show := func(message *apiv1.WatchEventsResponse) error {
		history = cmp.Or(message.GetHistory(), history)
		if through := message.GetThrough(); through != 0 {
			cursor = &through
		}
		if s.json {
			screen.JSONLines(s.out, mapSlice(message.GetEvents(), toJSON[eventJSON]))
		} else {
			s.out.Print(mapSlice(message.GetEvents(), toText)...)
		}
		return nil
	}
	err := stream(ctx, s, rpc.WatchEvents, reconnectIf(f.follow), request, show)
	if connect.CodeOf(err) == connect.CodeOutOfRange {
		return advise(err, "To resync, read the state again with `belay ps`, and run `belay events` without --since.")
	}
	return err
}

func eventLine(event *apiv1.Event, zone *time.Location) screen.Line {
	var parts []string
	name := event.GetApp()
	cell := event.GetCell()
	if instance := event.GetInstance(); instance != nil {
		name = fmt.Sprintf("%s (%s)", slotName(name, instance.GetIndex()), instance.GetId())
	}
	switch task := "task " + event.GetTask(); {
	case event.GetTask() == "":
	case name == "":
		name = task
	default:
		name = task + " of " + name
	}
	if name != "" && cell != "" {
		cell = "on " + cell
	}
	if where := strings.TrimSpace(name + " " + cell); where != "" {
		parts = append(parts, where)
	}
	if event.GetMessage() != "" {
		parts = append(parts, event.GetMessage())
	}
	_, outcome, _ := strings.Cut(event.GetType(), ".")
	line := screen.Line{
		screen.Dim.Textf("%-5d %s  ", event.GetSeq(), event.GetTime().AsTime().In(zone).Format(time.DateTime)),
		stateStyle(outcome).Textf("%-20s", event.GetType()),
		plain("  " + strings.Join(parts, ": ")),
	}
	if actor := event.GetActor(); actor.GetToken() != "" {
		line = append(line, screen.Dim.Text(strings.TrimRight("  by "+actor.GetToken()+" "+actor.GetName(), " ")))
	} else if actor != nil {
		line = append(line, screen.Dim.Text("  by machine "+actor.GetMachine()))
	}
	return line
}
