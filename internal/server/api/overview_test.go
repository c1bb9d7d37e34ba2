package api

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/overview"
)

// TestOverviewFollowsTheState runs random commands, and compares what the overview has cached with what a new one
// computes.
func TestOverviewFollowsTheState(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { followOverview(t, newTestCluster(t, seed)) })
		})
	}
}

func followOverview(t *testing.T, c *testCluster) {
	newOverview := func() *overview.Service {
		return overview.New(c.writer, c.control, func(context.Context) *model.Token { return new(model.Token) }, nil)
	}
	apps := func(o *overview.Service) []*apiv1.AppSummary {
		response, err := o.FindApps(c.ctx, new(apiv1.FindAppsRequest))
		c.ok(err)
		return response.Apps
	}
	kept := newOverview()
	timeline := func(o *overview.Service, op *model.Operation) *apiv1.GetTimelineResponse {
		response, err := o.GetTimeline(c.ctx, &apiv1.GetTimelineRequest{Operation: op.Id})
		c.ok(err)
		return response
	}
	for range 150 {
		c.command()
		synctest.Wait()
		got := apps(kept)
		want := apps(newOverview())
		if len(got) != len(want) {
			t.Fatalf("the cache has %d apps, want %d", len(got), len(want))
		}
		for i := range want {
			if !proto.Equal(got[i].App, want[i].App) {
				t.Fatalf("the cache has %v, want %v", got[i].App, want[i].App)
			}
		}
		for op := range c.writer.Snapshot().RunningOperations() {
			timeline(kept, op)
		}
	}
	handovers := 0
	for op := range c.writer.Snapshot().Operations() {
		got := timeline(kept, op)
		want := timeline(newOverview(), op)
		handovers += len(want.Handovers)
		if !proto.Equal(got, want) {
			t.Errorf("the timeline is %v, want %v", got, want)
		}
	}
	if handovers == 0 {
		t.Error("no operation had a handover")
	}
}
