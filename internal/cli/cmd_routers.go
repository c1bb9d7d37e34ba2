package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

func routersCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:     "routers",
		Short:   "List the routers, and where they listen",
		Example: "  belay routers\n  belay routers -o json",
	}, runRouters)
}

var runRouters = listAll(rpc.ListRouters, (*apiv1.ListRoutersResponse).GetRouters, toJSON[routerJSON], routerTable,
	"There are no routers. Start one with `belay router`.")

func routerTable(all []*apiv1.Router, _ time.Time) []screen.Line {
	header := []string{"ROUTER", "STATE", "ADDRESS", "HTTPS", "ID", "VERSION"}
	return screen.Table(header, all, func(r *apiv1.Router) []screen.Span {
		return []screen.Span{
			plain(r.GetName()),
			stateSpan(routerState(r)),
			plain(r.GetAddress()),
			plain(r.GetHttpsAddress()),
			plain(r.GetId()),
			plain(r.GetVersion()),
		}
	})
}

func routerState(router *apiv1.Router) string {
	if router.GetLost() {
		return "lost"
	}
	return "live"
}
