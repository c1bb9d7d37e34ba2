package bbs_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/server/commands"
)

// TestEventsFoldToTheListing drives both kinds of cell at random. Some calls share a commit, and one
// subscriber reads nothing until the end, and so takes many commits at once.
func TestEventsFoldToTheListing(t *testing.T) {
	seeds := uint64(20)
	if testing.Short() {
		seeds = 6
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inWorld(t, func(w *world) {
				random := rand.New(rand.NewPCG(seed, 0))
				instances, groups := w.follow(instanceStream), w.follow("events.r1")
				for round := range 10 {
					late := w.subscribe(instanceStream, "")
					late.records = w.announced(w.actuals())
					for range 15 {
						w.randomStep(random, seed%2 == 0 && round > 1)
						instances.hadNoGap()
						instances.agrees(w.announced(w.actuals()))
						w.checkGroups(groups)
					}
					late.read().agrees(w.announced(w.actuals()))
					late.body.Close()
					pass(time.Duration(random.IntN(60)) * time.Second)
					// Time takes many commits, and what stops running in one may run again in another.
					instances.wasRunning = nil
					clear(instances.stopped)
				}
			})
		})
	}
}

// announced leaves out the records that are listed but retired.
func (w *world) announced(listed []*diego.ActualLRP) []*diego.ActualLRP {
	return slices.DeleteFunc(listed, func(a *diego.ActualLRP) bool {
		return a.Presence == diego.ActualLRP_ORDINARY &&
			records.Slot(w.now(), a.ActualLrpKey.ProcessGuid, a.ActualLrpKey.Index).GetRetired()
	})
}

func (w *world) checkGroups(f *follower) {
	var listed []*diego.ActualLRP
	for _, group := range ask(w, "actual_lrp_groups/list",
		&diego.ActualLRPGroupsRequest{}, &diego.ActualLRPGroupsResponse{}).ActualLrpGroups {
		listed = append(listed, group.Instance, group.Evacuating)
	}
	f.agrees(w.announced(slices.DeleteFunc(listed, func(a *diego.ActualLRP) bool { return a == nil })))
}

// randomStep changes the state in one commit.
func (w *world) randomStep(random *rand.Rand, withOwnCells bool) {
	cell := []string{"a", "b"}[random.IntN(2)]
	switch n := random.IntN(12); {
	case n < 2:
		// These calls queue behind a slow commit.
		w.store.delay.Store(int64(time.Millisecond))
		var calls sync.WaitGroup
		calls.Go(func() {
			w.try("domains/upsert", &diego.UpsertDomainRequest{Domain: fmt.Sprint(time.Now().UnixNano())})
		})
		for range 5 {
			pass(0)
			route, request := randomCall(random)
			calls.Go(func() { w.try(route, request) })
		}
		calls.Wait()
	case n < 7 || !withOwnCells:
		w.try(randomCall(random))
	case n == 7 || w.now().Cell(cell) == nil:
		w.join(cell, fmt.Sprint("z", random.IntN(2)))
	case n == 8 && random.IntN(2) == 0:
		w.applyNative([]string{"admin", "debug"}[:random.IntN(3)]...)
	case n == 8:
		_, err := commands.New(w.control).Uncordon(w.ctx, cell)
		if random.IntN(2) == 0 {
			_, err = commands.New(w.control).Drain(w.ctx, cell, true)
		}
		w.ok(err)
	default:
		w.report(cell, []lifecycle.Condition{
			lifecycle.Ready, lifecycle.Ready, lifecycle.NotReady, lifecycle.Exited,
		}[random.IntN(4)])
	}
}

func randomCall(random *rand.Rand) (string, proto.Message) {
	switch random.IntN(24) {
	case 0, 1, 2:
		request := lrp("web", 2)
		request.DesiredLrp.Ports[0] += random.Uint32N(2)
		request.DesiredLrp.UpdateStrategy = diego.DesiredLRP_UpdateStrategy(random.IntN(4) / 3)
		return "desired_lrp/desire.r2", request
	case 3:
		return "desired_lrp/remove", &diego.RemoveDesiredLRPRequest{ProcessGuid: "web"}
	case 4:
		return "desired_lrp/update", scale("web", random.Int32N(3))
	case 5:
		return "domains/upsert", &diego.UpsertDomainRequest{Domain: "d", Ttl: 10}
	default:
		names := append([]string{
			"claim", "start.r1", "start.r1", "evacuate_running.r1", "crash", "retire",
		}, cellCalls...)
		return on([]string{"x", "y"}[random.IntN(2)], "web", random.Int32N(2)).call(names[random.IntN(len(names))])
	}
}

func TestATaskIsCreatedPendingThoughItStartsAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join("a", "")
		f := w.follow("events/tasks")
		guid := &diego.TaskGuidRequest{TaskGuid: "job"}
		w.do("tasks/desire.r2", task("job", ""))
		f.saw("task_created Pending", "task_changed Running a")
		w.equal([]string{
			w.try("tasks/complete", &diego.CompleteTaskRequest{TaskGuid: "job", CellId: "a"}),
			w.try("tasks/complete", &diego.CompleteTaskRequest{TaskGuid: "job", CellId: "x"}),
			w.try("tasks/reject", &diego.RejectTaskRequest{TaskGuid: "job", RejectionReason: "no"}),
		}, "InvalidRequest", "RunningOnDifferentCell", "RunningOnDifferentCell")
		w.do("tasks/cancel", guid)
		w.do("tasks/resolving", guid)
		w.do("tasks/delete", guid)
		f.saw("task_changed Completed task was cancelled", "task_changed Resolving task was cancelled", "task_removed")

		w.applyNative()
		w.ok(commands.New(w.control).RunTask(w.ctx, "ownjob", "native", w.now().Revision("native", 1).Spec))
		f.saw()
		w.equal([]string{
			w.try("tasks/cancel", &diego.TaskGuidRequest{TaskGuid: "ownjob"}),
			fmt.Sprint(ask(w, "tasks/list.r3", &diego.TasksRequest{}, &diego.TasksResponse{}).Tasks),
		}, "ResourceNotFound", "[]")
	})
}

func TestOnlyTheFirstRevisionOfAStreamIsDowngraded(t *testing.T) {
	inWorld(t, func(w *world) {
		request := lrp("web", 0)
		request.DesiredLrp.StartTimeoutMs = 5000
		old, current := w.follow("events"), w.follow("events.r1")
		w.do("desired_lrp/desire.r2", request)
		timeout := func(f *follower) string {
			f.saw("desired_lrp_created")
			return fmt.Sprint(f.last.(*diego.DesiredLRPCreatedEvent).DesiredLrp.DeprecatedStartTimeoutS)
		}
		w.equal([]string{timeout(old), timeout(current)}, "5", "0")
	})
}

func TestAStalledSubscriberIsDroppedAndSlowsNoOne(t *testing.T) {
	inWorld(t, func(w *world) {
		stalled := w.subscribe(instanceStream, "")
		reader := w.follow(instanceStream)
		began := time.Now()
		w.do("desired_lrp/desire.r2", lrp("web", 200))
		w.do("desired_lrp/update", scale("web", 1))
		reader.agrees(w.actuals())
		if waited := time.Since(began); waited != 0 {
			w.t.Errorf("the others waited for %s on the simulated clock", waited)
		}
		pass(time.Minute)
		stalled.w = &world{t: ignoring{w.t}} // Its last event is cut short.
		if !stalled.read().hasEnded() || reader.hasEnded() {
			w.t.Error("want only the stalled stream to have ended")
		}
		w.do("desired_lrp/update", scale("web", 2))
		reader.agrees(w.actuals())
	})
}

type ignoring struct{ testing.TB }

func (ignoring) Errorf(string, ...any) {}

func TestAFailedCommitKeepsTheContainerAndEndsTheStreams(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do("desired_lrp/desire.r2", lrp("web", 1))
		w.do(on("x", "web", 0).call("start.r1"))
		f := w.follow(instanceStream)
		w.store.fail.Store(true)
		route, request := on("x", "web", 0).call("evacuate_running.r1")
		if got := ask(w, route, request, &diego.EvacuationResponse{}); got.Error == nil || !got.KeepContainer {
			w.t.Errorf("got %v, want an error and to keep the container", got)
		}
		pass(2 * time.Second)
		f.saw()
		if !f.hasEnded() {
			w.t.Error("the stream outlived the reload")
		}
		w.equal(w.listing(), "web/0 ordinary running x")
	})
}

func TestAnInstanceFollowsItsAppsPortsAndItsCellsZone(t *testing.T) {
	inWorld(t, func(w *world) {
		f := w.follow(instanceStream)
		w.join("a", "z1")
		w.applyNative("admin")
		w.report("a", lifecycle.Ready)
		_, err := commands.New(w.control).SetPaused(w.ctx, "native", true)
		w.ok(err)
		f.saw("desired_lrp_created", "created native/0 ordinary unclaimed", "changed native/0 ordinary claimed a",
			"changed native/0 ordinary running a")

		// Neither commit touches the slot.
		w.applyNative()
		f.saw("desired_lrp_changed", "changed native/0 ordinary running a")
		w.join("a", "z2")
		f.saw("changed native/0 ordinary running a")
		f.agrees(w.actuals())
	})
}
