package bbs

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"code.cloudfoundry.org/bbs/models"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

func TestADesiredLRPAnswersThroughTheRouter(t *testing.T) {
	s := newSite(t, "a")
	router := s.Router("front")
	lrp, app := s.web(1)
	lrp.Ports = append(lrp.Ports, 8081)
	lrp.EnvironmentVariables = append(lrp.EnvironmentVariables,
		&models.EnvironmentVariable{Name: "TEXT", Value: "${PORT}"})
	must(t, s.client.DesireLRP(log, trace, lrp))

	actual := s.running("web", 1)[0]
	s.answers(router, app.URL("/"), actual.InstanceGuid)
	equal(t, "the cell", actual.CellId, "a")
	equal(t, "the instance in belay ps", s.Settled("web", 1)[0].ID, actual.InstanceGuid)
	self, err := cluster.Call[steer.Self](router.Transport(), http.MethodGet, app.URL("/self"), nil)
	must(t, err)
	main, extra := actual.Ports[0].HostPort, actual.Ports[1].HostPort
	for name, want := range map[string]string{
		"TEXT": "${PORT}", "PORT": fmt.Sprint(main), "INSTANCE_GUID": actual.InstanceGuid, "CF_INSTANCE_INDEX": "0",
		"CF_INSTANCE_ADDR": fmt.Sprintf("%s:%d", actual.Address, main),
		"CF_INSTANCE_PORTS": fmt.Sprintf(`[{"external":%d,"internal":8080},{"external":%d,"internal":8081}]`,
			main, extra),
	} {
		equal(t, name, self.Env[name], want)
	}

	update := &models.DesiredLRPUpdate{Routes: routes(`[{"hostnames":["admin.test"],"port":8081}]`)}
	update.SetInstances(2)
	must(t, s.client.UpdateDesiredLRP(log, trace, "web", update))
	equal(t, "the first instance after an update", s.running("web", 2)[0].InstanceGuid, actual.InstanceGuid)
	s.answers(router, "http://admin.test/", actual.InstanceGuid)
	router.Refuses(app.URL("/"), http.StatusNotFound)

	must(t, s.client.RemoveDesiredLRP(log, trace, "web"))
	s.running("web", 0)
	s.AwaitExit(s.AwaitEntry(actual.InstanceGuid, journal.Sigterm).PID)
}

func TestPORTMayNameAnyContainerPort(t *testing.T) {
	s := newSite(t, "a")
	lrp, _ := s.web(1)
	lrp.Ports = []uint32{2222, 8080}
	lrp.Setup, lrp.CheckDefinition = nil, nil
	lrp.Action = models.WrapAction(s.shell("exec sleep 600"))
	lrp.Monitor = models.WrapAction(s.shell(`echo "$CF_INSTANCE_PORTS" | grep -F ":$PORT,\"internal\":8080"`))
	must(t, s.client.DesireLRP(log, trace, lrp))
	equal(t, "the crashes", s.running("web", 1)[0].CrashCount, 0)
}

func TestAWrongChecksumCrashesTheInstance(t *testing.T) {
	s := newSite(t, "a")
	events := s.watch(s.client.SubscribeToInstanceEvents)
	lrp, _ := s.web(1)
	lrp.Setup.DownloadAction.ChecksumValue = strings.Repeat("0", 64)
	must(t, s.client.DesireLRP(log, trace, lrp))

	events.await("the third crash, for the checksum", func(e models.Event) bool {
		crash, ok := e.(*models.ActualLRPCrashedEvent)
		return ok && crash.CrashCount == 3 && strings.Contains(crash.CrashReason, "checksum")
	})
	equal(t, "what the app has done", len(s.Journal()), 0)
}

func TestRetireUnderLoad(t *testing.T) {
	s := newSite(t, "a")
	router := s.Router("front")
	lrp, app := s.web(2)
	must(t, s.client.DesireLRP(log, trace, lrp))
	before := s.running("web", 2)
	for _, actual := range before {
		s.answers(router, app.URL("/"), actual.InstanceGuid)
	}
	events, load := s.watch(s.client.SubscribeToInstanceEvents), router.Load(app)

	// A request in flight keeps its instance from exiting, so nothing below can have awaited the exit.
	s.Set(steer.Hold, "web")
	held, transport := make(chan error, 1), router.Transport()
	go func() {
		_, err := cluster.Call[steer.Answer](transport, http.MethodGet, app.URL("/hold?id=held"), nil)
		held <- err
	}()
	var old journal.Entry
	s.Await(func() error {
		entries := s.Journal().Where(func(e journal.Entry) bool { return e.ID == "held" })
		if len(entries) == 0 {
			return errors.New("the held request has not arrived")
		}
		old = entries[0]
		return nil
	})

	must(t, s.client.RetireActualLRP(log, trace, &before[old.Index].ActualLRPKey))
	if slices.ContainsFunc(s.actuals("web"), func(a *models.ActualLRP) bool { return a.InstanceGuid == old.Instance }) {
		t.Error("the retired instance is still listed")
	}
	events.await("the removal", removalOf(old.Instance))
	after := s.running("web", 2)
	s.answers(router, app.URL("/"), after[old.Index].InstanceGuid)
	equal(t, "the other instance", after[1-old.Index].InstanceGuid, before[1-old.Index].InstanceGuid)
	equal(t, "the retired instance still runs", cluster.Alive(old.PID), true)

	s.Clear(steer.Hold, "web")
	must(t, <-held)
	s.AwaitExit(old.PID)
	load.Clean()
}

func TestDrainUnderLoad(t *testing.T) {
	s := newSite(t, "a")
	router := s.Router("front")
	lrp, app := s.web(1)
	must(t, s.client.DesireLRP(log, trace, lrp))
	old := s.running("web", 1)[0]
	s.addCell("b")
	s.answers(router, app.URL("/"), old.InstanceGuid)
	events, load := s.watch(s.client.SubscribeToInstanceEvents), router.Load(app)

	s.Set(steer.Stall, "web")
	drain := s.Start("drain", "a")
	s.Await(func() error {
		all := s.actuals("web")
		if len(all) != 2 || !slices.ContainsFunc(all, func(a *models.ActualLRP) bool {
			return a.InstanceGuid == old.InstanceGuid && a.Presence == models.ActualLRP_Evacuating &&
				a.State == models.ActualLRPStateRunning
		}) {
			return fmt.Errorf("no evacuating record beside a replacement: %v", all)
		}
		return nil
	})
	load.Next(10)
	s.Clear(steer.Stall, "web")
	drain.Exits(0)

	next := s.running("web", 1)[0]
	equal(t, "the cell", next.CellId, "b")
	load.Clean()

	// An outside router must hear of the replacement before it loses the old instance.
	seen := events.await("the evacuating record's removal", func(e models.Event) bool {
		return removalOf(old.InstanceGuid)(e) &&
			e.(*models.ActualLRPInstanceRemovedEvent).ActualLrp.Presence == models.ActualLRP_Evacuating
	})
	if !slices.ContainsFunc(seen, func(e models.Event) bool {
		change, ok := e.(*models.ActualLRPInstanceChangedEvent)
		return ok && change.InstanceGuid == next.InstanceGuid && change.After.State == models.ActualLRPStateRunning &&
			change.After.GetRoutable()
	}) {
		t.Errorf("the replacement is not routable by then: %v", seen)
	}
}

func TestWhatCannotRunGetsAPlacementError(t *testing.T) {
	s := newSite(t, "a")
	changes := map[string]func(*models.DesiredLRP){
		"containerd": func(d *models.DesiredLRP) { d.RootFs = "docker:///busybox" },
		"windows":    func(d *models.DesiredLRP) { d.RootFs = "preloaded:windows" },
		"max_pids":   func(d *models.DesiredLRP) { d.MaxPids = 100 },
		"gpu":        func(d *models.DesiredLRP) { d.PlacementTags = []string{"gpu"} },
	}
	plain, _ := s.web(1)
	for cause, change := range changes {
		lrp := plain.Copy()
		lrp.ProcessGuid, lrp.Routes = fmt.Sprint("web", len(cause)), nil
		change(lrp)
		must(t, s.client.DesireLRP(log, trace, lrp))
		s.Await(func() error {
			all := s.actuals(lrp.ProcessGuid)
			if len(all) != 1 || all[0].State != models.ActualLRPStateUnclaimed ||
				!strings.Contains(all[0].PlacementError, cause) {
				return fmt.Errorf("no placement error names %s: %v", cause, all)
			}
			return nil
		})
	}
}

func TestANativeAppIsListedAndCanBeRetired(t *testing.T) {
	s := newSite(t, "a")
	s.Router("front")
	s.Apply(s.App("native", 1))
	old := s.Settled("native", 1)[0]

	desired, err := s.client.DesiredLRPs(log, trace, models.DesiredLRPFilter{Domain: "belay"})
	must(t, err)
	if len(desired) != 1 || desired[0].ProcessGuid != "native" {
		t.Fatalf("the domain belay has %v", desired)
	}
	actual := s.running("native", 1)[0]
	equal(t, "the instance", actual.InstanceGuid, old.ID)
	equal(t, "its address", fmt.Sprintf("%s:%d", actual.Address, actual.Ports[0].HostPort), old.Address)
	equal(t, "its container port", actual.Ports[0].ContainerPort, desired[0].Ports[0])

	if s.client.RemoveDesiredLRP(log, trace, "native") == nil {
		t.Error("a native app can be removed")
	}
	if s.client.CrashActualLRP(log, trace, &actual.ActualLRPKey, &actual.ActualLRPInstanceKey, "untrue") == nil {
		t.Error("a native instance can be reported as crashed")
	}
	equal(t, "the instance after those", s.Settled("native", 1)[0].ID, old.ID)

	events := s.watch(s.client.SubscribeToInstanceEvents)
	must(t, s.client.RetireActualLRP(log, trace, &actual.ActualLRPKey))
	events.await("the removal", removalOf(old.ID))
	s.AwaitExit(old.PID)
	equal(t, "the replacement", s.running("native", 1)[0].InstanceGuid, s.Settled("native", 1)[0].ID)
}

func TestRetiringAReplacementKeepsTheEvacuatingInstance(t *testing.T) {
	s := newSite(t, "a")
	router := s.Router("front")
	lrp, app := s.web(1)
	must(t, s.client.DesireLRP(log, trace, lrp))
	old := s.running("web", 1)[0]
	s.answers(router, app.URL("/"), old.InstanceGuid)
	load := router.Load(app)

	s.Run("drain", "a", "--detach")
	must(t, s.client.RetireActualLRP(log, trace, &old.ActualLRPKey))
	if !slices.ContainsFunc(s.actuals("web"), func(a *models.ActualLRP) bool {
		return a.InstanceGuid == old.InstanceGuid && a.Presence == models.ActualLRP_Evacuating
	}) {
		t.Fatalf("the evacuating instance has gone: %v", s.actuals("web"))
	}
	s.addCell("b")
	equal(t, "the cell", s.running("web", 1)[0].CellId, "b")
	load.Clean()
}

func TestReadinessOnlyMakesARunningInstanceRoutable(t *testing.T) {
	s := newSite(t, "a")
	lrp, _ := s.web(1)
	lrp.Ports = append(lrp.Ports, 8081)
	lrp.Setup, lrp.Action = nil, models.WrapAction(s.shell("exec sleep 600"))
	lrp.CheckDefinition = &models.CheckDefinition{
		ReadinessChecks: []*models.Check{{TcpCheck: &models.TCPCheck{Port: 8081}}},
	}
	must(t, s.client.DesireLRP(log, trace, lrp))
	s.Await(func() error {
		if a := s.actuals("web")[0]; a.State != models.ActualLRPStateRunning || a.GetRoutable() {
			return fmt.Errorf("it is %v", a)
		}
		return nil
	})
	s.Start("task", "run", "--app", "web", "--", "id").Exits(1).Says("desired through the BBS API")
}

func TestARoutePassesFromANativeAppToAnLRP(t *testing.T) {
	s := newSite(t, "a")
	router := s.Router("front")
	native := s.App("native", 1)
	s.Apply(native)
	lrp, _ := s.web(1)
	lrp.Routes = routes(`[{"hostnames":["` + native.Routes[0] + `"]}]`)
	must(t, s.client.DesireLRP(log, trace, lrp))
	instance := s.running("web", 1)[0].InstanceGuid
	s.Apply(native)
	router.Load(native).Clean()

	s.Run("delete", "native")
	s.answers(router, native.URL("/"), instance)
	s.Start("apply", "-f", s.Manifest(native)).Exits(1).Says("remove it through the BBS API first")
}
