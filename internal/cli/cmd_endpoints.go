package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

func endpointsCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:   "endpoints [APP]",
		Short: "List the names and addresses that lead to apps",
		Long: `List the names and addresses that lead to one app, or to all, and the slots that use
each. One that is no longer wanted stays until its last user has exited. The list says
who still holds it.`,
		Example:    "  belay endpoints\n  belay endpoints db -o json",
		SuggestFor: []string{"services", "routes"},
	}, runEndpoints, optionalAppArg)
}

func runEndpoints(ctx context.Context, s *session, args []string) error {
	app := optionalArg(args)
	response, err := read(ctx, s, rpc.ListEndpoints, &apiv1.ListEndpointsRequest{App: app})
	if err != nil {
		return err
	}
	showList(s, response.GetEndpoints(), toJSON[endpointJSON], endpointTable, emptyNotice(app, "endpoints", ""))
	return nil
}

func endpointTable(all []*apiv1.Endpoint, _ time.Time) []screen.Line {
	header := []string{"APP", "KIND", "NAME", "ADDRESS", "WANTED", "USED BY"}
	return screen.Table(header, all, func(e *apiv1.Endpoint) []screen.Span {
		wanted := yesNo(e.GetWanted())
		users := plain(firstFew(e.GetUsedBy()))
		if !e.GetWanted() && len(e.GetUsedBy()) > 0 {
			wanted = screen.Yellow.Text("no")
			users = screen.Yellow.Text("still held by " + firstFew(e.GetUsedBy()))
		}
		return []screen.Span{
			plain(e.GetApp()),
			plain(enumWord(e.GetKind())),
			plain(e.GetName()),
			plain(e.GetAddress()),
			wanted,
			users,
		}
	})
}
