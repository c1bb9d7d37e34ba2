package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/core/model"
)

const startHint = "Start one with `belay apply` or `belay run`."

func appsCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:   "apps",
		Short: "List the apps",
		Long: `List the apps, with their state, ready count, revision and routes. If any is stateful,
it also shows their kinds. Apps that came through Diego's API are listed too.`,
		Example:    "  belay apps\n  belay apps -o json",
		SuggestFor: []string{"ls", "list", "get"},
	}, runApps)
}

var runApps = listAll(rpc.ListApps, (*apiv1.ListAppsResponse).GetApps, toJSON[appJSON], appTable,
	"There are no apps. "+startHint)

func appTable(all []*apiv1.App, _ time.Time) []screen.Line {
	header := []string{
		"APP", "STATE", "READY", "REVISION", "PAUSED", "ROUTES",
		titleIfAny("KIND", all, func(app *apiv1.App) bool { return app.GetKind() != "App" }),
	}
	return screen.Table(header, all, func(app *apiv1.App) []screen.Span {
		return []screen.Span{
			plain(app.GetName()),
			stateSpan(enumWord(app.GetState())),
			plainf("%d/%d", app.GetReady(), app.GetInstances()),
			numberCell(app.GetRevision()),
			yesNo(app.GetPaused()),
			listCell(mapSlice(app.GetRoutes(), (*model.Route).Text)),
			plain(app.GetKind()),
		}
	})
}
