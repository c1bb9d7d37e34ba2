package cell_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

func (r *rig) get(path string) {
	r.Helper()
	response, err := http.Get("http://" + r.ip.String() + ":20000" + path)
	r.must(err)
	r.must(response.Body.Close())
}

func (r *rig) wantAlwaysReady(id string, pid int32) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	reports := r.reports[id]
	first := slices.IndexFunc(reports, func(q *apiv1.InstanceReport) bool { return q.GetCondition() == ready })
	for _, report := range reports[first:] {
		if report.GetCondition() != ready || report.GetPid() != pid {
			r.Errorf("after it was ready as %d: %v", pid, report)
		}
	}
}

func TestInstancesOutliveAKilledAgent(t *testing.T) {
	r := newRig(t)
	stubborn := r.shell("trap 'echo >term' TERM; echo $$ >stubborn; while :; do sleep 0.02; done")
	stubborn.StopTimeout = durationpb.New(time.Second)
	r.assign("web", r.web())
	r.assign("crasher", r.shell("echo $$ >>crasher; "+until("crash")+"; echo last words; exit 9"))
	r.assign("stubborn", stubborn)
	r.startProcess()
	pid := r.await("web", ready, "").GetPid()
	crasher, deaf := r.process("crasher"), r.process("stubborn")
	r.allowStop("stubborn")
	r.read("term")
	r.must(r.stop(nil))

	r.write("crash", "")
	r.get("/meanwhile")
	r.awaitExit(crasher)
	r.awaitExit(deaf)
	r.change(func() { r.assignments["crasher"].Spawned = false }) // As if its report had been lost.
	receive(r, r.start())
	if first := r.firstRequest(); len(first) != 3 || first["web"].GetCondition() != ready {
		t.Errorf("the first report has %v", first)
	}
	if report := r.await("crasher", exited, "code 9"); !slices.Equal(report.GetOutput(), []string{"last words"}) {
		t.Errorf("got %v", report)
	}
	r.await("stubborn", exited, "SIGKILL")
	r.lines(r.logs(&apiv1.LogQuery{Follow: true}), holding("asked for /meanwhile"))
	r.wantAlwaysReady("web", pid)
	if runs := r.read("crasher"); strings.Contains(runs, "\n") {
		t.Errorf("it ran as %q", runs)
	}
}

func TestProbesAndExitsAreKeptWhileTheServerIsAway(t *testing.T) {
	r := newRig(t)
	r.assign("web", r.web())
	r.assign("crasher", r.shell("echo $$ >crasher; "+until("crash")+"; exit 9"))
	r.start()
	r.await("web", ready, "")
	crasher := r.process("crasher")
	r.refuse(connect.CodeUnavailable)
	r.write("crash", "")
	r.awaitExit(crasher)
	r.must(r.stop(nil))

	// With no server, this agent can only have learnt the probe from the last.
	isReady := r.start()
	r.write("ready", "503")
	r.eventually("it notes the failed probe", func() bool {
		note, _ := os.ReadFile(r.dir + "/notes/web")
		return bytes.Contains(note, []byte("answered 503"))
	})
	r.change(func() { r.refusal = nil })
	receive(r, isReady)
	r.await("web", notReady, "answered 503")
	r.await("crasher", exited, "code 9")
}

// orphansBeforeStartTimeout starts two instances that are not ready, and stops their agent before their
// start_timeout. On a machine that is too busy for that, it tries again with a longer one.
func orphansBeforeStartTimeout(t *testing.T) (*rig, time.Duration) {
	for r, limit := newRig(t), 2*time.Second; ; r, limit = anotherRig(t), 2*limit {
		for _, id := range []string{"never", "meanwhile"} {
			spec := r.shell("echo >$BELAY_INSTANCE.up; sleep 600")
			spec.Ready = commandProbe("test -e $BELAY_INSTANCE")
			spec.StartTimeout = durationpb.New(limit)
			r.assign(id, spec)
		}
		began := time.Now()
		r.start()
		r.read("never.up")
		r.read("meanwhile.up")
		r.must(r.stop(nil))
		if time.Since(began) < limit {
			return r, limit
		}
	}
}

func TestAdoptedInstanceKeepsItsStartTimeout(t *testing.T) {
	r, limit := orphansBeforeStartTimeout(t)
	r.write("meanwhile", "")
	time.Sleep(limit) // The passing of this time is what is tested.
	var before string // An agent may repeat the last one's report until it has checked.
	r.change(func() {
		for _, report := range r.reports["never"] {
			before = report.GetReason()
		}
		clear(r.reports)
	})
	r.start()
	r.await("meanwhile", ready, "")
	r.await("never", startTimeout, "exited with code 1")
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, report := range r.reports["never"] {
		if report.GetCondition() == notReady && report.GetReason() != "" && report.GetReason() != before {
			t.Errorf("it was given more time: %v", report)
		}
	}
}

func TestInstancesOutliveAKilledKeeper(t *testing.T) {
	r := newRig(t)
	probed := r.shell("sleep 600")
	probed.Ready = commandProbe("true")
	r.assign("web", r.web())
	r.assign("probed", probed)
	r.start()
	pid, probedPID := r.await("web", ready, "").GetPid(), r.await("probed", ready, "").GetPid()
	web := r.identify(pid)
	call := r.exec("web", &apiv1.ExecCommand{Args: []string{"sh", "-c", family + "sleep 600"}})
	children := r.family()
	r.killKeeper()
	if got := r.finish(call); !strings.Contains(got.failure, "keeper") {
		t.Errorf("exec ended with %+v", got)
	}
	r.wantGone(children...)

	// Now with no agent to start another.
	r.eventually("a new keeper serves", func() bool {
		return r.finish(r.exec("web", &apiv1.ExecCommand{Args: []string{"true"}})).failure == ""
	})
	r.must(r.stop(nil))
	r.killKeeper()
	r.get("/alone")
	receive(r, r.start())
	r.lines(r.logs(&apiv1.LogQuery{Follow: true}), holding("asked for /alone"))
	r.wantAlwaysReady("web", pid)
	r.wantAlwaysReady("probed", probedPID)
	r.allowStop("web")
	if report := r.await("web", exited, "unknown exit code"); report.ExitCode != nil {
		t.Errorf("got %v", report)
	}
	r.wantGone(web)
}

func TestNewKeeperKeepsTheDeadlineOfAStop(t *testing.T) {
	r := newRig(t)
	spec := r.shell("trap 'echo term >>term' TERM; echo $$ >pid; while :; do sleep 0.02; done")
	spec.StopTimeout = durationpb.New(time.Second)
	r.assign("a", spec)
	r.start()
	leader := r.process("pid")
	r.allowStop("a")
	r.read("term")
	r.killKeeper()
	r.await("a", exited, "")
	r.wantGone(leader)
	if got := r.read("term"); got != "term" {
		t.Errorf("it got %q", got)
	}
}

func TestAnInterruptStopsEveryInstanceAndIsReported(t *testing.T) {
	r := newRig(t)
	spec := r.shell(family + "sleep 600")
	spec.StopTimeout = durationpb.New(200 * time.Millisecond)
	r.assign("a", spec)
	r.start()
	all := append(r.family(), r.identify(r.keeper()))
	r.refuse(connect.CodeUnavailable)
	r.must(r.stop(cell.ErrStopInstances))
	r.wantGone(all...)
	if left, _ := filepath.Glob(r.dir + "/instances/*"); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
	r.change(func() { r.refusal = nil })
	receive(r, r.start())
	report := r.firstRequest()["a"]
	if report.GetCondition() != interrupted || report.GetReason() != "belay was interrupted" {
		t.Errorf("got %v", report)
	}
}

func TestAfterARebootNothingIsSpawnedAgainOrKilled(t *testing.T) {
	r := newRig(t)
	// This process stands in for an unrelated one that has the same PID and start time in the new boot.
	unrelated := exec.Command("sleep", "600")
	unrelated.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	r.must(unrelated.Start())
	defer func() { _, _ = unrelated.Process.Kill(), unrelated.Wait() }()
	id := r.identify(int32(unrelated.Process.Pid))
	boot, err := process.BootID()
	r.must(err)

	receive(r, r.start())
	r.must(r.stop(nil))
	record := func(index int, name, boot string, start uint64) string {
		return fmt.Sprintf(`{"app":"web","index":%d,"instance":%q,"leader":{"pid":%d,"start":%d},"boot":%q,"later":1}`+
			"\n{\"app\":\"we", index, name, id.PID, start, boot)
	}
	for name, text := range map[string]string{
		"web.0.before": record(0, "before", "an earlier boot", id.Start),
		"web.1.torn":   "",
		"web.2.reused": record(2, "reused", boot, id.Start-1),
	} {
		r.must(os.WriteFile(r.dir+"/keeper/records/"+name, []byte(text), 0o600))
	}
	for _, name := range []string{"before", "torn", "reused"} {
		r.assign(name, r.shell("touch ran"), func(a *apiv1.Assignment) { a.Released = name != "torn" })
	}
	r.start()
	r.await("before", interrupted, "rebooted")
	if report := r.await("torn", interrupted, "rebooted"); report.GetApp() != "web" || report.GetIndex() != 1 {
		t.Errorf("got %v", report)
	}
	r.await("reused", exited, "")
	r.must(r.stop(cell.ErrStopInstances))
	if _, err := os.Stat(r.work + "/ran"); err == nil || !id.Alive() {
		t.Error("an instance was spawned again, or an unrelated process was killed")
	}
	r.must(os.Remove(r.dir + "/keeper/keeper.log")) // It has missed the pipes that this test never made.
}

func TestKeeperStopsWhatNobodyCanAdopt(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.shell("echo $$ >pid; exec sleep 600"))
	r.start()
	leader, keeper := r.process("pid"), r.identify(r.keeper())
	r.must(r.stop(nil))
	r.eventually("the folder is deleted", func() bool { return os.RemoveAll(r.dir) == nil })
	r.awaitExit(leader)
	r.awaitExit(keeper)
}
