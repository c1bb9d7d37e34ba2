package control_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/operations"
)

func calling(name string, references ...string) *model.Manifest {
	m := manifest(name, "serve", 1)
	m.Spec.Env = map[string]string{"PEERS": strings.Join(references, " ")}
	return m
}

func withPorts(m *model.Manifest, ports ...string) *model.Manifest {
	m.Spec.ExtraPorts = ports
	return m
}

func (w *world) tryApply(manifests ...*model.Manifest) error {
	_, err := w.Apply(w.ctx, manifests)
	return err
}

func (w *world) endpointsAre(want ...string) {
	w.t.Helper()
	var got []string
	for e := range w.now().Endpoints() {
		got = append(got, control.EndpointName(e))
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("the endpoints are %v, want %v", got, want)
	}
}

// addProxy starts a cell's proxy, under the name CELL-proxy.
func (w *world) addProxy(cell string) {
	w.machines[cell+"-proxy"] = w.machines[cell]
	w.joinRouter(cell, machines.JoinRequest{ID: cell + "-proxy", Proxy: true})
}

func (w *world) carries(cell string, want ...string) {
	w.t.Helper()
	if got := slices.Sorted(maps.Keys(w.now().Router(cell + "-proxy").Carries)); !slices.Equal(got, want) {
		w.t.Fatalf("the proxy of %s carries %v, want %v", cell, got, want)
	}
}

func TestAReferenceMustLeadSomewhere(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.refused(w.tryApply(calling("web", "${app.db}")), refusal.CodeNotFound,
			"web refers to the app db, which does not exist")
		w.refused(w.tryApply(calling("web", "${app.db.port.admn}"), withPorts(calling("db"), "admin")),
			refusal.CodeNotFound, "did you mean admin?")
		w.refused(w.RunTask(w.ctx, "t", "", calling("t", "${app.db}").Spec), refusal.CodeNotFound,
			"the task refers to the app db")
		w.endpointsAre()

		w.apply(calling("db"))
		w.hear("a")
		w.apply(calling("web", "${app.db.port.admin}", "${app.web.host}"),
			withPorts(calling("db", "${app.web}"), "admin"))
		w.hear("a")
		w.endpointsAre("${app.db.port.admin}", "${app.web}")
		w.refused(w.tryApply(calling("db")), refusal.CodeConflict,
			"db cannot lose its port admin, which is referred to by web")
		_, err := w.Rollback(w.ctx, "db", 1)
		w.refused(err, refusal.CodeConflict, "db cannot lose its port admin")
		_, err = w.Delete(w.ctx, "web", "")
		w.refused(err, refusal.CodeConflict, "web is referred to by db;")

		w.apply(calling("db"), calling("web"))
		w.hear("a")
		w.endpointsAre()
		_, err = w.Rollback(w.ctx, "web", 1)
		w.refused(err, refusal.CodeNotFound, "web refers to the port admin of db")
	})
}

func TestAnEndpointStaysWhileAnythingMayUseIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.apply(calling("web", "${app.db}"), calling("db"))
		w.hear("a")
		first := slices.Collect(w.now().Endpoints())[0]
		must(w.ForceDelete(w.ctx, "db", ""))(w)
		w.hear("a")
		w.stop()
		w.start()
		w.apply(calling("db"))
		w.hear("a")
		if w.now().Endpoint(first).GetPort() != first.Port || !w.now().Slot("db", 0).Current.AwaitPort {
			t.Fatal("the app that was created again does not have the address")
		}

		w.apply(calling("web"))
		w.endpointsAre("${app.db}")
		w.ok(w.RunTask(w.ctx, "t", "", calling("t", "${app.db}").Spec))
		w.hear("a")
		w.ok(w.CancelTask(w.ctx, "t"))
		w.endpointsAre("${app.db}")
		w.pass(15 * time.Second)
		must(w.Forget(w.ctx, "a"))(w)
		w.endpointsAre()
		if w.now().App("db").Referenced {
			t.Error("db is still taken to be referenced")
		}
	})
}

func TestAReleaseWaitsOnlyForTheProxiesThatCarryTheApp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.addProxy("a")
		w.apply(calling("web", "${app.db}"), calling("db"))
		w.hear("a", "a-proxy")
		w.addCell("b")
		w.addProxy("b")
		w.carries("a", "db")
		w.carries("b")

		old := w.now().Slot("db", 0).Current.Id
		runs := func() bool {
			instance, _ := w.now().Slot("db", 0).Find(old)
			return instance != nil
		}
		restart := must(w.Restart(w.ctx, "db", nil, false))(w)
		w.hear("a", "b")
		w.expect(restart, "running", "router a (its cell's proxy) has yet to confirm")
		w.confirmAs("a", "a-proxy", machines.Confirmation{
			Busy:   []string{old},
			Counts: []operations.Count{{Operation: restart, Served: 7}},
		})
		w.hear("a", "b")
		if !runs() {
			t.Fatal("it was released with a request in flight")
		}
		w.hear("a", "b", "a-proxy")
		w.expect(restart, "succeeded", "")
		if runs() || w.now().Operation(restart).Served != 7 || len(slices.Collect(w.now().PortHolds())) > 0 {
			t.Fatalf("it still runs or has its ports held, or the receipt is wrong: %v", w.now().Operation(restart))
		}

		// It may have the app until it has confirmed a table without it.
		must(w.Scale(w.ctx, "web", 0))(w)
		w.hear("a", "b")
		restart = must(w.Restart(w.ctx, "db", nil, false))(w)
		w.hear("a", "b")
		w.expect(restart, "running", "router a (its cell's proxy)")
		w.hear("a", "b", "a-proxy")
		w.carries("a")
		restart = must(w.Restart(w.ctx, "db", nil, false))(w)
		w.hear("a", "b")
		w.expect(restart, "succeeded", "")
	})
}

func TestAProxyIsNoPublicRouter(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.addProxy("a")
		w.joinRouter("a", machines.JoinRequest{ID: "public"})
		w.routersAre("a-proxy", "public")
		w.ok(w.Machines.LeaveRouter(w.ctx, w.machines["a"], "public", nil))
		w.expect(must(w.Drain(w.ctx, "a", false))(w), "succeeded", "")
		if forgotten := must(w.Forget(w.ctx, "a"))(w); forgotten != (control.Forgotten{Cell: true}) {
			t.Errorf("it forgot %+v", forgotten)
		}
		w.routersAre()
	})
}
