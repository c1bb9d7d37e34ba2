package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

func statusCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:   "status APP",
		Short: "Show how an app is, and what it is waiting for",
		Long: `Show an app's state, routes, instances, jobs and operations, its last release and
crash, and what it is waiting for and why. It exits 0 whatever the state.`,
		Example:           "  belay status web\n  belay status web -o json",
		SuggestFor:        []string{"describe", "inspect"},
		Args:              takes("APP"),
		ValidArgsFunction: completeFirst(appCandidates),
	}, func(ctx context.Context, s *session, args []string) error {
		if err := checkApp(args[0]); err != nil {
			return err
		}
		status, err := read(ctx, s, rpc.GetStatus, &apiv1.GetStatusRequest{App: args[0]})
		if err != nil {
			return err
		}
		if s.json {
			screen.JSON(s.out, toStatusJSON(status))
		} else {
			s.out.Print(statusLines(status, time.Now())...)
		}
		return nil
	})
}

func statusLines(status *apiv1.GetStatusResponse, now time.Time) []screen.Line {
	app := status.GetApp()
	state := screen.Line{
		stateSpan(enumWord(app.GetState())), screen.Plain.Textf(", %d of %s ready", app.GetReady(),
			plural(app.GetInstances(), "instance")),
	}
	if app.GetPaused() {
		state = append(state, screen.Plain.Text(", "), screen.Yellow.Text("paused"))
	}
	var routes, waiting, operations []screen.Line
	for _, route := range app.GetRoutes() {
		routes = append(routes, screen.Linef("%s", route.Text()))
	}
	for _, reason := range status.GetWaiting() {
		waiting = append(waiting, screen.Line{screen.Yellow.Text(reason)})
	}
	for _, op := range status.GetOperations() {
		operations = append(operations, operationLines(op, now)...)
	}
	lines := slices.Concat(
		statusField("App", "", screen.Linef("%s", app.GetName())),
		statusField("State", "", state),
		statefulLines(status),
		conditionLines(status),
		statusField("Revision", "", screen.Linef("%d", app.GetRevision())),
		releaseLines(status.GetRelease(), now),
		statusField("Routes", "none", routes...),
		certificateLines(status.GetCertificates(), now),
		jobLines(status.GetJobs(), now),
		statusField("Waiting", "for nothing", waiting...),
		statusField("Operations", "none", operations...),
		statusField("Last crash", "none", crashLines(app.GetName(), status.GetLastCrash(), now)...),
	)
	lines = append(lines, killLines(app.GetName(), status.GetLastKill(), now)...)
	if old := status.GetOldSecrets(); len(old) > 0 {
		lines = append(lines, statusField("Old secrets", "", oldSecretLines(app.GetName(), old)...)...)
	}
	if len(status.GetInstances()) > 0 {
		lines = append(append(lines, nil), instanceTable(status.GetInstances(), now, false)...)
	}
	return lines
}

// statusField puts a name before the first of its values, or before none if there are no values.
func statusField(name, none string, values ...screen.Line) []screen.Line {
	if len(values) == 0 {
		values = []screen.Line{screen.Linef("%s", none)}
	}
	name += ":"
	return mapSlice(values, func(value screen.Line) screen.Line {
		line := append(screen.Line{screen.Bold.Textf("%-13s", name)}, value...)
		name = ""
		return line
	})
}

func operationLines(op *apiv1.Operation, now time.Time) []screen.Line {
	line := screen.Linef("%s (began %s ago)", progressText(op), age(now.Sub(op.GetStartedAt().AsTime())))
	if operationEnded(op) {
		line = append(receipt(op), screen.Plain.Textf(" (%s ago)", age(now.Sub(op.GetFinishedAt().AsTime()))))
	}
	if op.GetApp() == "" {
		line = labeled(operationSubject(op), line...)
	}
	if op.GetError() == "" {
		return []screen.Line{line}
	}
	return []screen.Line{line, screen.Linef("  %s", op.GetError())}
}

func crashLines(app string, crash *apiv1.Crash, now time.Time) []screen.Line {
	if crash == nil {
		return nil
	}
	place := ""
	if crash.GetCell() != "" {
		place = " on " + crash.GetCell()
	}
	line := screen.Linef("%s at revision %d%s, %s ago: %s",
		slotName(app, crash.GetIndex()), crash.GetRevision(), place, age(now.Sub(crash.GetTime().AsTime())),
		crash.GetReason())
	return append([]screen.Line{line}, quoteOutput(crash.GetOutput())...)
}
