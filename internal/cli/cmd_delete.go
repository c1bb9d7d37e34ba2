package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
)

type deleteFlags struct{ force bool }

func deleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "delete APP",
		Short: "Stop an app and remove it",
		Long: `Take an app off its routes, let its requests finish, stop its instances and
remove it with its history. It waits until they have exited. Volumes are kept,
unless its manifest says otherwise. A SolrCloud's ZooKeeper is deleted after it.`,
		Example:    "  belay delete web",
		SuggestFor: []string{"rm", "remove", "destroy"},
	}
	var f deleteFlags
	command.Flags().BoolVar(&f.force, "force", false, "delete it even if other apps refer to it")
	return defineWaiting(command, f.run, appArg)
}

func (f *deleteFlags) run(ctx context.Context, s *session, args []string) error {
	app := args[0]
	status, err := readBeforeWrite(ctx, s, rpc.GetStatus, &apiv1.GetStatusRequest{App: app})
	if err != nil {
		return err
	}
	request := &apiv1.DeleteRequest{App: app, Id: status.GetApp().GetId(), Force: f.force}
	response, err := write(ctx, s, rpc.Delete, request)
	if err != nil {
		return err
	}
	if stateful := status.GetStateful(); stateful.GetSpec().GetStateful().GetRemoveVolumes() {
		s.reportf(app, "its volumes are removed with it, as its manifest asks")
	} else if stateful != nil {
		s.reportf(app, "its volumes are kept; `belay volume ls %s` lists them, and `belay volume rm` removes them", app)
	}
	return s.awaitResult(ctx, app, "", response.GetOperation())
}
