package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
)

// apply applies the files of `belay up`. A failure is reported, and what does run keeps running.
func (d *daemon) apply(ctx context.Context, admin *client.Client) {
	err := awaitStarts(ctx, admin, d.bundle.Apps)
	if err == nil {
		// Plain lines, on a terminal too: progress that is redrawn would wipe out the log between.
		warnings := d.stderr
		if d.logFormat == "json" {
			warnings = slog.NewLogLogger(d.log.Handler(), slog.LevelWarn).Writer()
		}
		err = cli.Apply(ctx, admin, d.bundle, struct{ io.Writer }{d.stdout}, warnings)
	}
	switch {
	case err == nil || ctx.Err() != nil:
	case d.logFormat == "json":
		d.log.Error("the files could not be applied; fix the cause and run `belay apply`", "error", cli.Describe(err))
	default:
		fmt.Fprintf(d.stderr, "belay: %s\nbelay is still up; fix the cause and run `belay apply`.\n",
			cli.Describe(err))
	}
}

var errStarted = errors.New("no instance is starting")

// awaitStarts waits for those of these apps' instances that are starting again with belay. Applying an
// unchanged app waits for nothing, so without this its URL would be printed before it answers.
func awaitStarts(ctx context.Context, c *client.Client, manifests []*model.Manifest) error {
	list, err := c.Cluster.ListInstances(ctx, &apiv1.ListInstancesRequest{})
	if err != nil {
		return err
	}
	starting := map[string]bool{}
	for _, instance := range list.Instances {
		if instance.State == apiv1.State_STATE_STARTING &&
			slices.ContainsFunc(manifests, func(m *model.Manifest) bool { return m.Name == instance.App }) {
			starting[instance.Id] = true
		}
	}

	request := &apiv1.WatchEventsRequest{Since: &list.EventSeq, Follow: true}
	err = client.Follow(ctx, c.Cluster.WatchEvents, request, func(message *apiv1.WatchEventsResponse) error {
		for _, event := range message.Events {
			if event.Instance.GetState() != apiv1.State_STATE_STARTING || event.Type == "instance.removed" {
				delete(starting, event.Instance.GetId())
			}
		}
		if len(starting) == 0 {
			return errStarted
		}
		return nil
	})
	if errors.Is(err, errStarted) {
		return nil
	}
	return err
}
