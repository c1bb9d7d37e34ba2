package api

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/state"
)

func TestTroubleOutranksAnOperationInAnAppsState(t *testing.T) {
	const (
		down     = apiv1.AppState_APP_STATE_DOWN
		degraded = apiv1.AppState_APP_STATE_DEGRADED
		updating = apiv1.AppState_APP_STATE_UPDATING
	)
	cluster, change := clusterMetricsOf(t, 0, 0)
	change(func(tx *state.Tx) {
		tx.Put(&model.Cell{Name: "up"})
		tx.Put(&model.Cell{Name: "lost", Lost: true})
		tx.Put(&model.Cell{Name: "drained", Cordoned: true})
		tx.Put(&model.Operation{Id: 1, App: "web", State: model.OperationState_OPERATION_STATE_RUNNING})
	})
	in := func(state model.State) *model.Instance { return &model.Instance{State: state} }
	readyOn := func(cell string) *model.Instance {
		return &model.Instance{State: model.State_STATE_RUNNING, Ready: true, Cell: cell}
	}
	serving := &model.Slot{Current: readyOn("up")}
	starting := &model.Slot{Current: in(model.State_STATE_STARTING)}
	crashed := &model.Slot{Current: in(model.State_STATE_CRASHED), Crashes: 3}
	stopping := &model.Slot{Retiring: []*model.Instance{readyOn("up")}, Member: &model.Member{Cell: "up"}}
	awaitingOn := func(cell string) *model.Slot {
		return &model.Slot{Current: in(model.State_STATE_PENDING), Member: &model.Member{Cell: cell}}
	}
	for name, c := range map[string]struct {
		wanted int32
		slots  []*model.Slot
		want   apiv1.AppState
		ready  int32
	}{
		"a held first release":     {1, nil, down, 0},
		"a first start":            {1, []*model.Slot{starting}, down, 0},
		"a crash loop":             {1, []*model.Slot{crashed}, down, 0},
		"an only member's restart": {1, []*model.Slot{stopping}, down, 0},
		"an external suspect":      {1, []*model.Slot{{Suspect: readyOn("external")}}, down, 0},
		"an outgoing on a lost cell": {1, []*model.Slot{{Current: starting.Current, Outgoing: readyOn("lost")}}, down,
			0},
		"a failing handover": {1, []*model.Slot{{Current: crashed.Current, Outgoing: readyOn("up")}},
			updating, 1},
		"a scale up":            {2, []*model.Slot{serving, starting}, updating, 1},
		"one member's restart":  {2, []*model.Slot{serving, stopping}, updating, 1},
		"a scale to zero":       {0, []*model.Slot{serving}, updating, 1},
		"one slot's crash loop": {2, []*model.Slot{serving, crashed}, degraded, 1},
		"a try between crashes": {2, []*model.Slot{serving, {Current: starting.Current, Crashes: 1}}, degraded, 1},
		"a failing probe": {2, []*model.Slot{serving, {Current: in(model.State_STATE_RUNNING)}},
			degraded, 1},
		"a suspect": {2, []*model.Slot{serving, {
			Current: starting.Current,
			Suspect: readyOn("lost"),
		}}, degraded, 1},
		"a volume on a lost cell":    {2, []*model.Slot{serving, awaitingOn("lost")}, degraded, 1},
		"a volume on a drained cell": {2, []*model.Slot{serving, awaitingOn("drained")}, degraded, 1},
	} {
		for i, slot := range c.slots {
			c.slots[i] = proto.CloneOf(slot)
			c.slots[i].Index = int32(i)
		}
		got, ready := views.AppState(cluster.writer.Snapshot(), &model.App{Name: "web", Instances: c.wanted},
			slices.Values(c.slots))
		if got != c.want || ready != c.ready {
			t.Errorf("during %s it is %s with %d ready, want %s with %d", name, got, ready, c.want, c.ready)
		}
	}
}

func TestClusterMetricsCountAgainWhenOnlyACellChanges(t *testing.T) {
	cluster, change := clusterMetricsOf(t, 1, 1)
	change(func(tx *state.Tx) {
		tx.Put(&model.Slot{
			App:      "app0",
			Outgoing: &model.Instance{State: model.State_STATE_RUNNING, Ready: true, Cell: "a"},
		})
	})
	for _, step := range []struct {
		lost  bool
		ready int32
	}{{false, 1}, {true, 0}, {false, 1}} {
		change(func(tx *state.Tx) { tx.Put(&model.Cell{Name: "a", Lost: step.lost}) })
		scraper(cluster)()
		if got := cluster.apps["app0"].ready; got != step.ready {
			t.Errorf("at %+v it counts %d as ready", step, got)
		}
	}
}

func TestOldDefaultsLastUntilTheirLastInstanceIsReplaced(t *testing.T) {
	cluster, change := clusterMetricsOf(t, 0, 0)
	app := &model.App{Name: "web", Revision: 2}
	on := func(cell string, revision int32) *model.Instance {
		return &model.Instance{Cell: cell, Revision: revision}
	}
	change(func(tx *state.Tx) {
		tx.Put(&model.Revision{App: "web", Number: 1, Spec: &model.Spec{User: "web"}})
		tx.Put(&model.Revision{App: "web", Number: 2, Spec: &model.Spec{Defaults: model.NewestDefaults}})
		tx.Put(&model.Slot{App: "web", Current: on("a", 2), Outgoing: on("b", 1)})
	})
	got := oldDefaults(cluster.writer.Snapshot(), app)
	if !proto.Equal(got, &apiv1.OldDefaults{Cells: []string{"b"}, NamesUser: true}) {
		t.Errorf("during the handover they are %v", got)
	}
	change(func(tx *state.Tx) { tx.Put(&model.Slot{App: "web", Current: on("a", 2)}) })
	if got := oldDefaults(cluster.writer.Snapshot(), app); got != nil {
		t.Errorf("after it they are %v", got)
	}
}
