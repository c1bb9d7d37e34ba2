package bbs_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/server/commands"
)

const instanceStream = "events/lrp_instances.r1"

func TestTheLifeOfAnInstanceOnBelaysCellsIsStreamed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join("a", "z1")
		f := w.follow(instanceStream)
		w.do("desired_lrp/desire.r2", lrp("web", 1))
		f.saw("desired_lrp_created", "created web/0 ordinary unclaimed", "changed web/0 ordinary claimed a")
		w.report("a", lifecycle.Ready)
		f.saw("changed web/0 ordinary running a")

		a := w.actuals()[0]
		instance := w.now().Slot("web", 0).Current
		port := a.ActualLrpNetInfo.Ports[0]
		w.equal([]string{
			fmt.Sprintln(a.ActualLrpInstanceKey.InstanceGuid, a.ActualLrpNetInfo.Address, port.ContainerPort,
				port.HostPort, a.GetRoutable(), a.AvailabilityZone),
		},
			fmt.Sprintln(instance.Id, instance.Ip, 8080, instance.Ports[0], true, "z1"))

		w.report("a", lifecycle.Exited)
		f.saw("crash 1 of web/0 on a", "created web/0 ordinary unclaimed", "changed web/0 ordinary claimed a",
			"removed web/0 ordinary running a")
		w.report("a", lifecycle.Ready)
		f.saw("changed web/0 ordinary running a")

		w.do(on("", "web", 0).call("retire"))
		f.saw("created web/0 ordinary unclaimed", "changed web/0 ordinary claimed a",
			"removed web/0 ordinary running a")
		w.equal(w.listing(), "web/0 ordinary claimed a")
		w.report("a", lifecycle.Ready)
		f.saw("changed web/0 ordinary running a")

		w.join("b", "z2")
		_, err := commands.New(w.control).Drain(w.ctx, "a", false)
		w.ok(err)
		f.saw("changed web/0 evacuating running a", "created web/0 ordinary unclaimed",
			"changed web/0 ordinary claimed b")
		w.report("b", lifecycle.Ready)
		f.saw("changed web/0 ordinary running b", "removed web/0 evacuating running a")

		w.do("desired_lrp/remove", &diego.RemoveDesiredLRPRequest{ProcessGuid: "web"})
		f.saw("desired_lrp_removed", "removed web/0 ordinary running b")
		w.equal(w.listing())
	})
}

func TestALostCellOfBelaysLeavesTheListAndASuspect(t *testing.T) {
	inWorld(t, func(w *world) {
		cells := func() (names []string) {
			for _, cell := range ask(w, "cells/list.r1", nil, &diego.CellsResponse{}).Cells {
				names = append(names, fmt.Sprint(cell.CellId, " ", cell.Zone, " ", cell.Capacity.MemoryMb,
					cell.RootfsProviders[0].Properties))
			}
			return names
		}
		w.join("a", "z1")
		w.do("desired_lrp/desire.r2", lrp("web", 1))
		w.report("a", lifecycle.Ready)
		w.equal(cells(), "a z1 1024 [linux]")
		pass(11 * time.Second)
		w.equal(cells())
		w.equal(w.listing(), "web/0 ordinary unclaimed", "web/0 suspect running a")
		if w.actuals()[0].PlacementError == "" {
			w.t.Error("the replacement has no placement error")
		}
	})
}

func TestCellSideCallsLeaveBelaysInstancesAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join("a", "")
		w.do("desired_lrp/desire.r2", lrp("web", 1))
		w.applyNative()
		w.report("a", lifecycle.Ready)
		before := w.now()

		for _, a := range w.actuals() {
			other := on("x", a.ActualLrpKey.ProcessGuid, 0)
			for _, c := range []caller{
				other, {other.key, a.ActualLrpInstanceKey}, {a.ActualLrpKey, other.instance},
			} {
				var got []string
				for _, name := range cellCalls {
					got = append(got, w.try(c.call(name)))
				}
				w.equal(got[:5], "ActualLRPCannotBeClaimed", "ActualLRPCannotBeStarted", "ActualLRPCannotBeCrashed",
					"ActualLRPCannotBeFailed", "ActualLRPCannotBeRemoved")
			}
		}
		reserved := lrp("other", 1)
		reserved.DesiredLrp.Domain = "belay"
		w.equal([]string{
			w.try(on("x", "native", 7).call("start.r1")),
			w.try(on("a", "undesired", 0).call("start.r1")),
			w.try("desired_lrp/desire.r2", lrp("native", 1)),
			w.try("desired_lrp/desire.r2", reserved),
			w.try("desired_lrp/update", scale("native", 2)),
			w.try("desired_lrp/remove", &diego.RemoveDesiredLRPRequest{ProcessGuid: "native"}),
		}, "ActualLRPCannotBeStarted", "ActualLRPCannotBeStarted",
			"ResourceExists", "InvalidRequest", "InvalidRequest", "InvalidRequest")
		if w.now() != before {
			w.t.Error("one of the calls wrote")
		}
	})
}

func TestANativeAppIsListedAndStreamed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do(on("x", "native", 0).call("start.r1"))
		w.join("a", "")
		f := w.subscribe(instanceStream, "a").read()
		w.applyNative()
		w.report("a", lifecycle.Ready)
		f.saw("desired_lrp_created", "changed native/0 ordinary claimed a", "changed native/0 ordinary running a")
		w.equal(w.listing(), "native/0 ordinary running a")
		infos := ask(w, "desired_lrp_scheduling_infos/list",
			&diego.DesiredLRPsRequest{Domain: "belay"}, &diego.DesiredLRPSchedulingInfosResponse{})
		w.equal([]string{
			fmt.Sprint(len(infos.DesiredLrpSchedulingInfos)), w.actuals()[0].ActualLrpKey.Domain,
		}, "1", "belay")

		_, err := commands.New(w.control).Scale(w.ctx, "native", 2)
		w.ok(err)
		f.saw("desired_lrp_changed", "changed native/1 ordinary claimed a")
		w.do(on("", "native", 0).call("retire"))
		f.saw("changed native/0 ordinary claimed a", "removed native/0 ordinary running a")
		_, err = commands.New(w.control).Delete(w.ctx, "native", "")
		w.ok(err)
		f.saw("desired_lrp_removed", "removed native/0 ordinary claimed a", "removed native/1 ordinary claimed a")
	})
}

func TestAnExternalCellEvacuatesToBelays(t *testing.T) {
	inWorld(t, func(w *world) {
		x := on("x", "web", 0)
		keep := func() []string {
			route, request := x.call("evacuate_running.r1")
			return []string{fmt.Sprint(ask(w, route, request, &diego.EvacuationResponse{}).KeepContainer)}
		}
		f := w.follow(instanceStream)
		w.do("desired_lrp/desire.r2", lrp("web", 1))
		w.do(x.call("start.r1"))
		w.join("a", "")
		f.saw("desired_lrp_created", "created web/0 ordinary unclaimed", "changed web/0 ordinary running x")

		id := w.guest.Slot(w.now(), "web", 0).Current.Id
		w.equal(keep(), "true")
		w.equal([]string{w.guest.Slot(w.now(), "web", 0).Outgoing.Id}, id) // Routers see no change.
		f.saw("changed web/0 evacuating running x", "created web/0 ordinary unclaimed",
			"changed web/0 ordinary claimed a")
		w.equal(keep(), "true")
		w.equal(w.routed(), "127.0.0.9:61000")

		w.report("a", lifecycle.Ready)
		f.saw("changed web/0 ordinary running a", "removed web/0 evacuating running x")
		w.equal(keep(), "false")
		w.equal(w.routed())
	})
}

func TestACrashIsAnnouncedThoughBelayTakesTheIndexAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do("desired_lrp/desire.r2", lrp("web", 1))
		w.do(on("x", "web", 0).call("start.r1"))
		w.join("a", "")
		f := w.subscribe(instanceStream, "x").read()
		w.do(on("x", "web", 0).call("crash"))
		f.saw("crash 1 of web/0 on x", "removed web/0 ordinary running x")
		w.equal(w.listing(), "web/0 ordinary claimed a")
		pass(2 * time.Second)
		if slot := records.Slot(w.now(), "web", 0); slot != nil {
			w.t.Errorf("%v is still stored", slot)
		}
	})
}

func TestOnlyWantedExternalInstancesWithAnAddressAreRouted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do("desired_lrp/desire.r2", lrp("web", 3))
		w.do(on("x", "web", 0).call("start.r1"))
		w.do(on("x", "web", 1).call("claim"))
		w.do(on("x", "web", 1).call("evacuate_running.r1"))
		w.do(on("x", "web", 2).call("start.r1"))
		w.equal(w.routed(), "127.0.0.9:61000", "127.0.0.9:61000")
		w.do("desired_lrp/update", scale("web", 2))
		w.equal(w.routed(), "127.0.0.9:61000")
		w.do(on("", "web", 0).call("retire"))
		w.equal(w.routed())
		w.equal(w.listing(), "web/0 ordinary running x", "web/1 ordinary unclaimed", "web/1 evacuating running x",
			"web/2 ordinary running x")
	})
}

func TestASilentExternalCellLeavesSuspectsUntilItReturns(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do("desired_lrp/desire.r2", lrp("web", 2))
		w.do("tasks/desire.r2", task("job", ""))
		w.do("tasks/start", &diego.StartTaskRequest{TaskGuid: "job", CellId: "x"})
		w.do(on("x", "web", 0).call("start.r1"))
		w.do(on("x", "web", 1).call("start.r1"))
		tasks := w.follow("events/tasks.r1")

		// A repeated start is a sign of life, though it neither writes nor waits for the writer.
		pass(80 * time.Second)
		w.store.delay.Store(int64(time.Second))
		go w.try("domains/upsert", &diego.UpsertDomainRequest{Domain: "other"})
		pass(0)
		before := w.now()
		w.do(on("x", "web", 0).call("start.r1"))
		if w.now() != before {
			w.t.Error("a repeated start waited for a commit")
		}
		pass(89 * time.Second)
		w.equal(w.listing(), "web/0 ordinary running x", "web/1 ordinary running x")

		pass(3 * time.Second)
		suspects := []string{
			"web/0 ordinary unclaimed", "web/0 suspect running x", "web/1 ordinary unclaimed",
			"web/1 suspect running x",
		}
		w.equal(w.listing(), suspects...)
		w.equal(w.routed(), "127.0.0.9:61000", "127.0.0.9:61000")
		tasks.saw("task_changed Completed cell disappeared before completion")

		w.restart()
		pass(5 * time.Second)
		w.equal(w.listing(), suspects...)
		w.do(on("x", "web", 0).call("start.r1"))
		pass(2 * time.Second)
		w.equal(w.listing(), "web/0 ordinary running x", "web/1 ordinary running x")
	})
}

func TestABackOffEndsAcrossARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do("desired_lrp/desire.r2", lrp("web", 1))
		for range 3 {
			w.do(on("x", "web", 0).call("claim"))
			w.do(on("x", "web", 0).call("crash"))
		}
		w.restart()
		pass(29 * time.Second)
		w.equal(w.listing(), "web/0 ordinary crashed")
		pass(2 * time.Second)
		w.equal(w.listing(), "web/0 ordinary unclaimed")
	})
}

func TestExtrasAreRetiredOnlyWhileTheDomainIsFresh(t *testing.T) {
	inWorld(t, func(w *world) {
		domains := func() []string { return ask(w, "domains/list", nil, &diego.DomainsResponse{}).Domains }
		f := w.follow(instanceStream)
		w.do("domains/upsert", &diego.UpsertDomainRequest{Domain: "d", Ttl: 5})
		w.equal(domains(), "d")
		pass(5 * time.Second)
		w.equal(domains())
		w.do(on("x", "a/b", 0).call("start.r1"))
		w.do("desired_lrp/desire.r2", lrp("a", 0))
		f.saw("created a/b/0 ordinary running x", "desired_lrp_created")
		w.do("domains/upsert", &diego.UpsertDomainRequest{Domain: "d"})
		f.saw("removed a/b/0 ordinary running x")
		found := ask(w, "actual_lrps/list", &diego.ActualLRPsRequest{ProcessGuid: "a"}, &diego.ActualLRPsResponse{})
		if len(found.ActualLrps) > 0 {
			w.t.Errorf("the process guid a selects %v", found)
		}
	})
}
