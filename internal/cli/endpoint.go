package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

func endpointsCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:   "endpoints [APP]",
		Short: "List the names and addresses that lead to apps",
		Long: `List the names and addresses that lead to one app, or to all, and who uses each.
One that is no longer wanted stays until its last user has exited.`,
		Example:           "  belay endpoints\n  belay endpoints db -o json",
		SuggestFor:        []string{"services", "routes"},
		Args:              takes("[APP]"),
		ValidArgsFunction: completeFirst(appCandidates),
	}, func(ctx context.Context, s *session, args []string) error {
		request, none := &apiv1.ListEndpointsRequest{}, "There are no endpoints."
		if len(args) > 0 {
			if err := checkApp(args[0]); err != nil {
				return err
			}
			request.App, none = args[0], args[0]+" has no endpoints."
		}
		response, err := read(ctx, s, rpc.ListEndpoints, request)
		if err != nil {
			return err
		}
		showList(s, response.GetEndpoints(), toEndpointJSON, endpointTable, none)
		return nil
	})
}

func endpointTable(all []*apiv1.Endpoint) []screen.Line {
	return screen.Table([]string{"APP", "KIND", "NAME", "ADDRESS", "WANTED", "USED BY"},
		mapSlice(all, func(e *apiv1.Endpoint) []screen.Span {
			wanted, users := yesNo(e.GetWanted()), screen.Plain.Text(firstFew(e.GetUsedBy()))
			if !e.GetWanted() && len(e.GetUsedBy()) > 0 {
				wanted, users = screen.Yellow.Text("no"), screen.Yellow.Text("still held by "+firstFew(e.GetUsedBy()))
			}
			return []screen.Span{
				screen.Plain.Text(e.GetApp()), screen.Plain.Text(enumWord(e.GetKind())), screen.Plain.Text(e.GetName()),
				screen.Plain.Text(e.GetAddress()), wanted, users,
			}
		}))
}
