package cell_test

import (
	"bytes"
	"os"
	"strconv"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/core/model"
)

// changePolicy sends the assignment of the instance "a" again, with a newer revision and these timeouts.
func (r *rig) changePolicy(start, stop time.Duration, edits ...func(*apiv1.Assignment)) {
	r.change(func() {
		a := r.assignments["a"]
		spec := proto.CloneOf(r.specs[a.GetSpec()])
		spec.StartTimeout = durationpb.New(start)
		spec.StopTimeout = durationpb.New(stop)
		a.Revision++
		a.Spec = int32(len(r.specs))
		r.specs = append(r.specs, spec)
		for _, edit := range edits {
			edit(a)
		}
	})
}

// awaitStopTimeout waits until the keeper has saved this stop timeout for the instance "a".
func (r *rig) awaitStopTimeout(timeout time.Duration) {
	r.Helper()
	r.eventually("the keeper has the new stop timeout", func() bool {
		record, _ := os.ReadFile(r.dir + "/keeper/records/web.0.a")
		return bytes.Contains(record, []byte(`"stop_timeout":`+strconv.FormatInt(int64(timeout), 10)+","))
	})
}

// slowToStop takes until the file "finish" exists to stop.
func (r *rig) slowToStop(stopTimeout time.Duration) *model.Spec {
	spec := r.member("trap 'echo >term; " + until("finish") + "; exit 7' TERM; echo $$ >pid; sleep 600 & wait")
	spec.StopTimeout = durationpb.New(stopTimeout)
	return spec
}

func TestAShorterStopTimeoutReachesARunningInstance(t *testing.T) {
	const short = 200 * time.Millisecond
	for name, c := range map[string]struct {
		edits []func(*apiv1.Assignment)
		stop  func(*rig)
	}{
		"in the message that stops it": {stop: func(r *rig) {
			r.changePolicy(time.Hour, short, func(a *apiv1.Assignment) { a.Released = true })
		}},
		"a member": {[]func(*apiv1.Assignment){on("v")}, func(r *rig) {
			r.changePolicy(time.Hour, short)
			r.allowStop("a")
		}},
		"a new agent and keeper that never see the spec": {stop: func(r *rig) {
			r.changePolicy(time.Hour, short)
			r.awaitStopTimeout(short)
			r.must(r.stop(nil))
			r.killKeeper()
			r.change(func() { delete(r.assignments, "a") })
			r.start()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.assign("a", r.slowToStop(time.Hour), c.edits...)
			r.start()
			pid := r.await("a", ready, "").GetPid()
			r.read("pid")
			c.stop(r)
			if report := r.await("a", exited, "its stop_timeout of 200ms"); report.GetPid() != pid {
				t.Errorf("it ran as %d, and ended as %v", pid, report)
			}
		})
	}
}

func TestALongerStopTimeoutLetsARunningInstanceFinish(t *testing.T) {
	const short = 100 * time.Millisecond
	r := newRig(t)
	r.assign("a", r.slowToStop(short))
	r.start()
	r.read("pid")
	r.changePolicy(time.Hour, time.Hour)
	r.allowStop("a")
	r.read("term")
	r.changePolicy(time.Hour, short) // This comes too late for a stop that has begun.
	time.Sleep(5 * short)            // The passing of this time is what is tested.
	r.write("finish", "")
	r.await("a", exited, "exited with code 7")
}

func TestAnInterruptUsesTheNewStopTimeout(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.slowToStop(time.Hour))
	r.start()
	leader := r.process("pid")
	r.changePolicy(time.Hour, 200*time.Millisecond)
	r.awaitStopTimeout(200 * time.Millisecond)
	r.must(r.stop(cell.ErrStopInstances))
	r.wantGone(leader)
}

func TestAShorterStartTimeoutCountsFromTheStart(t *testing.T) {
	r := newRig(t)
	spec := r.shell("sleep 600")
	spec.Ready = commandProbe("false")
	spec.StartTimeout = durationpb.New(time.Hour)
	r.assign("a", spec)
	r.start()
	pid := r.await("a", notReady, "").GetPid() // That takes a second.
	r.changePolicy(500*time.Millisecond, time.Second)
	if report := r.await("a", startTimeout, "was not ready within 500ms"); report.GetPid() != pid {
		t.Errorf("it ran as %d, and is reported as %v", pid, report)
	}
}

func TestALongerStartTimeoutOutlastsTheAgentAndTheServer(t *testing.T) {
	const limit = 5 * time.Second
	r := newRig(t)
	spec := r.shell("echo $$ >pid; exec sleep 600")
	spec.Ready = commandProbe("echo >>checks; test -e up")
	spec.StartTimeout = durationpb.New(limit)
	r.assign("a", spec)
	r.start()
	leader := r.process("pid")
	r.changePolicy(time.Hour, time.Second)
	r.awaitStopTimeout(time.Second)
	r.must(r.stop(nil))
	r.refuse(connect.CodeUnavailable)
	time.Sleep(limit) // The passing of this time is what is tested.

	r.write("checks", "")
	r.start()
	r.eventually("the new agent has checked it", func() bool { return len(r.read("checks")) > 2 })
	r.write("up", "")
	r.change(func() { r.refusal = nil })
	if pid := r.await("a", ready, "").GetPid(); int(pid) != leader.PID {
		t.Errorf("its PID went from %d to %d", leader.PID, pid)
	}
}
