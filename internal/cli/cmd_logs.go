package cli

import (
	"context"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

type logsFlags struct {
	follow, timestamps bool
	tail               string
}

func logsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "logs APP[/INDEX]",
		Short: "Show an app's output",
		Long: `Show what an app's instances have written to stdout and stderr, ended instances
included. Each line starts with its slot. An app that was deleted and created again
starts with no lines.

With -f it goes on through deploys, broken connections and a server's restart.`,
		Example: "  belay logs -f web\n  belay logs web/2 --tail 50 --timestamps",
	}
	var f logsFlags
	flags := command.Flags()
	flags.BoolVarP(&f.follow, "follow", "f", false, "keep streaming new lines")
	flags.StringVar(&f.tail, "tail", "", "start with the last `N` lines (default all that are kept)")
	flags.BoolVar(&f.timestamps, "timestamps", false, "show when each line was written, in UTC")
	return defineWithJSON(command, f.run, slotArg)
}

func (f *logsFlags) run(ctx context.Context, s *session, args []string) error {
	app, index, err := parseSlot(args[0])
	if err != nil {
		return err
	}
	query := &apiv1.LogQuery{App: app, Index: index, Follow: f.follow}
	if s.hasFlag("tail") {
		n, err := parseNumber("line count", f.tail, 0, math.MaxInt32)
		if err != nil {
			return err
		}
		query.Tail = &n
	}
	asJSON := func(line *apiv1.LogLine) logJSON { return toLogJSON(app, line) }
	toText := func(line *apiv1.LogLine) screen.Line { return logLine(app, line, f.timestamps) }
	return s.streamLogs(ctx, query, reconnectIf(f.follow), func(lines []*apiv1.LogLine) {
		if s.json {
			screen.JSONLines(s.out, mapSlice(lines, asJSON))
		} else {
			s.out.Print(mapSlice(lines, toText)...)
		}
	})
}

var slotStyles = []screen.Style{screen.Cyan, screen.Magenta, screen.Green, screen.Yellow, screen.Blue}

func logLine(app string, line *apiv1.LogLine, timestamps bool) screen.Line {
	style := slotStyles[uint32(line.GetIndex())%uint32(len(slotStyles))]
	shown := screen.Line{style.Text(slotName(app, line.GetIndex()) + " | "), screen.Output(string(line.GetText()))}
	if timestamps {
		return slices.Insert(shown, 0,
			screen.Dim.Text(line.GetTime().AsTime().Format("2006-01-02T15:04:05.000Z07:00 ")))
	}
	return shown
}
