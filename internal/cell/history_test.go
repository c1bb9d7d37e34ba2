package cell_test

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell"
)

func TestEveryReportIsRepeatedToAServerThatMayHaveRestarted(t *testing.T) {
	r := newRig(t)
	r.assign("web", r.web())
	r.assign("crasher", r.shell("exit 9"))
	r.start()
	r.await("web", ready, "")
	r.await("crasher", exited, "code 9")
	r.change(func() {
		r.restarts++
		clear(r.reports)
	})
	r.await("web", ready, "")
	r.await("crasher", exited, "code 9")
}

func TestAnUnknownInstanceKeepsItsPortsAndIsReported(t *testing.T) {
	r := newRig(t)
	silent := r.shell("exec sleep 600") // It listens on none of them.
	silent.ExtraPorts = []string{"admin"}
	silent.Memory = 64 << 20
	r.assign("lost", silent)
	r.start()
	lost := r.identify(r.await("lost", ready, "").GetPid())
	r.must(r.stop(nil))
	r.change(func() {
		r.history = "restored"
		clear(r.assignments)
	})
	r.assign("new", r.shell("exec sleep 600"), func(a *apiv1.Assignment) { a.Ports = []int32{20001} })
	receive(r, r.start())

	r.await("new", portTaken, "instance lost has port 20001")
	h := r.firstRequest()["lost"].GetHolding()
	if h.GetAssigned().GetHistory() != "first" || !slices.Equal(h.GetPorts(), []int32{20000, 20001}) ||
		h.GetMemory() != 64<<20 || !lost.Alive() {
		t.Fatalf("it is reported with %v", h)
	}
	r.change(func() {
		r.assignments["lost"] = &apiv1.Assignment{Id: "lost", App: "web", Spec: -1, Spawned: true, Released: true}
	})
	r.await("lost", exited, "SIGTERM")
	r.assign("later", r.shell("exec sleep 600"), func(a *apiv1.Assignment) { a.Ports = []int32{20001} })
	r.await("later", ready, "")
}

func TestNothingRunsAgainForAStoreThatHasGoneBack(t *testing.T) {
	r := newRig(t)
	assign := func() {
		r.assign("run", r.shell("echo ran >>runs"), func(a *apiv1.Assignment) {
			a.Ports, a.Task = nil, &apiv1.TaskRun{Id: "job", Key: "its-key"}
		})
	}
	assign()
	r.start()
	r.await("run", exited, "code 0")
	r.change(func() { clear(r.assignments) })
	r.eventually("its marker has gone", func() bool { return len(r.records()) == 0 })
	r.must(r.stop(nil))

	r.change(func() { r.history, r.inherited = "restored", []string{"another-key", "its-key"} })
	assign()
	r.start()
	r.await("run", interrupted, "the store lost the commits")
	var answer *apiv1.TasksRan
	r.eventually("it says which tasks it ran", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, request := range r.requests {
			if request.GetRan() != nil {
				answer = request.GetRan()
			}
		}
		return answer != nil
	})
	runs := r.read("runs")
	if runs != "ran" || answer.GetHistory() != "restored" || !slices.Equal(answer.GetKeys(), []string{"its-key"}) {
		t.Errorf("it wrote %q, and the cell answered %v", runs, answer)
	}
}

func TestAStoppingInstanceThatTheServerWantsAgainIsNotReady(t *testing.T) {
	r := newRig(t)
	slow := r.shell("trap 'echo >term' TERM; echo >up; " + until("end"))
	slow.StopTimeout = durationpb.New(testTimeout)
	r.assign("slow", slow)
	r.start()
	r.await("slow", ready, "")
	r.read("up")
	r.allowStop("slow")
	r.read("term")
	r.change(func() { r.history, r.assignments["slow"].Released = "restored", false })
	r.await("slow", notReady, "it is stopping")
	r.write("end", "")
}

func TestAnAgentJoinsAgainOnlyIfItsJoinWasLost(t *testing.T) {
	r := newRig(t)
	r.holder = "an earlier run"
	r.assign("web", r.web())
	result := make(chan error, 1)
	go func() { result <- cell.Run(t.Context(), r.config()) }()
	r.await("web", ready, "")

	r.change(func() {
		r.history = "restored"
		r.holder = "an earlier run"
		clear(r.reports)
	})
	r.await("web", ready, "")

	r.change(func() { r.holder = "a run from a copied folder" })
	if err := receive(r, result); err == nil || !strings.Contains(err.Error(), "another has joined") {
		t.Errorf("got %v", err)
	}
}

func TestTombstonesAreBounded(t *testing.T) {
	r := newRig(t)
	receive(r, r.start())
	r.must(r.stop(nil))
	full := []byte("recent")
	for i := range int64(49_999) {
		full = strconv.AppendInt(append(full, '\n'), i, 10)
	}
	r.must(errors.Join(os.WriteFile(r.dir+"/spent", full, 0o600),
		os.WriteFile(r.dir+"/spent.old", []byte("ancient"), 0o600)))
	r.assign("new", r.shell("true"))
	r.start()
	r.await("new", exited, "code 0")
	r.change(func() { clear(r.assignments) })
	r.eventually("its marker has gone", func() bool { return len(r.records()) == 0 })
	r.must(r.stop(nil))

	for _, id := range []string{"ancient", "recent", "new"} {
		r.assign(id, r.shell("true"))
	}
	r.start()
	r.await("ancient", exited, "code 0")
	r.await("recent", interrupted, "it has ended")
	r.await("new", interrupted, "it has ended")
}

func TestNothingIsSpawnedWithoutItsMarker(t *testing.T) {
	r := newRig(t)
	receive(r, r.start())
	r.must(os.Mkdir(r.dir+"/keeper/records/web.0.blocked", 0o700))
	r.assign("blocked", r.shell("touch ran"))
	r.await("blocked", exited, "web.0.blocked")
	r.must(r.stop(nil))
	if _, err := os.Stat(r.work + "/ran"); err == nil {
		t.Error("the command ran")
	}
	r.must(errors.Join(os.RemoveAll(r.dir+"/keeper/records/web.0.blocked"), os.RemoveAll(r.dir+"/keeper/keeper.log")))
}
