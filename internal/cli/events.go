package cli

import (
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

func eventsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "events",
		Short: "Show what has happened, in order",
		Long: `Show the stored events, oldest first. Their numbers rise by one, except that a token
that is limited to apps is shown only theirs. With -f it goes on through a server's
restart with none missed or repeated, or exits 1 if it cannot, as after a restore or a
failover that has lost events that it showed.`,
		Example: "  belay events -f\n  belay events --since 1200 -o json",
		Args:    takes(),
	}
	after := command.Flags().String("since", "", "show only the events after number `SEQ`")
	follow := command.Flags().BoolP("follow", "f", false, "go on with new events")
	return defineWithJSON(command, func(ctx context.Context, s *session, _ []string) error {
		var cursor *uint64
		var history string
		if command.Flags().Changed("since") {
			seq, err := strconv.ParseUint(*after, 10, 64)
			if err != nil {
				return Usagef("--since %q is not an event's number, such as 1200", *after)
			}
			cursor = &seq
		}
		err := stream(ctx, s, rpc.WatchEvents, reconnectIf(*follow), func() *apiv1.WatchEventsRequest {
			return &apiv1.WatchEventsRequest{Since: cursor, History: history, Follow: *follow}
		}, func(message *apiv1.WatchEventsResponse) error {
			if message.GetHistory() != "" {
				history = message.GetHistory()
			}
			events := message.GetEvents()
			if through := message.GetThrough(); through != 0 {
				cursor = &through
			} else if len(events) > 0 {
				cursor = new(events[len(events)-1].GetSeq()) // An older server sends every event, and no cursor.
			}
			if s.json {
				screen.JSONLines(s.out, mapSlice(events, toEventJSON))
			} else {
				s.out.Print(mapSlice(events, func(event *apiv1.Event) screen.Line {
					return eventLine(event, time.Local)
				})...)
			}
			return nil
		})
		if connect.CodeOf(err) == connect.CodeOutOfRange {
			return advise(err,
				"To resync, read the state again with `belay ps`, and run `belay events` without --since.")
		}
		return err
	})
}

func eventLine(event *apiv1.Event, zone *time.Location) screen.Line {
	var parts []string
	name, cell := event.GetApp(), event.GetCell()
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
		screen.Plain.Text("  " + strings.Join(parts, ": ")),
	}
	if actor := event.GetActor(); actor.GetToken() != "" {
		line = append(line, screen.Dim.Text(strings.TrimRight("  by "+actor.GetToken()+" "+actor.GetName(), " ")))
	} else if actor != nil {
		line = append(line, screen.Dim.Text("  by machine "+actor.GetMachine()))
	}
	return line
}
