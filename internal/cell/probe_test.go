package cell_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

func commandProbe(line string) *model.Probe {
	return &model.Probe{
		Check:   &model.Probe_Command{Command: &model.Command{Shell: line}},
		Every:   quickly(),
		Timeout: durationpb.New(testTimeout),
	}
}

func TestReadinessComesAndGoes(t *testing.T) {
	r := newRig(t)
	r.write("ready", "503")
	r.write("broken", "500")
	began := time.Now()
	r.assign("a", r.web())
	r.start()
	pid := r.await("a", notReady, "GET /ready answered 503").GetPid()
	if waited := time.Since(began); waited < time.Second {
		t.Errorf("it was reported after only %s", waited)
	}
	r.write("ready", "302") // To /broken.
	r.await("a", notReady, "GET /ready answered 500 after a redirect")
	r.write("broken", "200")
	r.await("a", ready, "")
	r.write("ready", "404")
	r.await("a", notReady, "GET /ready answered 404")
	r.write("ready", "200")
	if again := r.await("a", ready, "").GetPid(); again != pid {
		t.Errorf("its PID went from %d to %d", pid, again)
	}
}

func TestDefaultReadinessFollowsAwaitPort(t *testing.T) {
	r := newRig(t)
	listener := r.web()
	listener.Ready = nil
	began := time.Now()
	r.assign("listener", listener, awaitPort)
	r.assign("worker", r.shell("sleep 600"))
	r.start()
	r.await("listener", ready, "")
	r.await("worker", ready, "")
	if waited := time.Since(began); waited < 2*time.Second {
		t.Errorf("it was ready after only %s", waited)
	}
	r.change(func() { r.assignments["worker"].AwaitPort = true })
	r.await("worker", notReady, "nothing listens on "+r.ip.String()+":20010")
	r.change(func() { r.assignments["worker"].AwaitPort = false })
	r.await("worker", ready, "")
}

func TestFailuresAreReportedAndNotSignalled(t *testing.T) {
	r := newRig(t)
	late := r.shell("echo warming up; echo >up; exec sleep 600")
	late.Ready = commandProbe("exit 7")
	late.Live = commandProbe("touch probed")
	late.StartTimeout = durationpb.New(1500 * time.Millisecond)
	stuck := r.web()
	stuck.Live = httpProbe("/live")
	r.assign("late", late)
	r.assign("stuck", stuck)
	r.start()
	r.await("stuck", ready, "")
	r.write("live", "500")
	r.await("stuck", notLive, "failed its liveness probe: GET /live answered 500")
	r.write("live", "200")
	r.await("late", startTimeout, "was not ready within 1.5s")
	r.read("up")

	r.must(r.stop(nil))
	receive(r, r.start())
	first := r.firstRequest()
	if first["late"].GetCondition() != startTimeout || first["stuck"].GetCondition() != notLive ||
		!slices.Contains(first["stuck"].GetOutput(), "asked for /live") {
		t.Errorf("the next agent reports %v", first)
	}
	for id, report := range first {
		if !r.identify(report.GetPid()).Alive() {
			t.Errorf("%s was killed", id)
		}
	}
	if _, err := os.Stat(r.work + "/probed"); err == nil {
		t.Error("the liveness probe ran before the instance was ready")
	}
	r.allowStop("late")
	if output := r.await("late", exited, "SIGTERM").GetOutput(); !slices.Equal(output, []string{"warming up"}) {
		t.Errorf("its output is %q", output)
	}
}

func TestCommandProbeLeavesNothingAtItsTimeout(t *testing.T) {
	r := newRig(t)
	spec := r.shell("sleep 600")
	spec.Ready = commandProbe(`[ $BELAY_INSTANCE = a ] || exit 1; setsid sleep 600 & echo $! >>children; sleep 600`)
	spec.Ready.Timeout = durationpb.New(300 * time.Millisecond)
	r.assign("a", spec)
	r.start()
	r.await("a", notReady, "the probe's command took over 300ms")
	var pids []string
	r.eventually("a second check has begun", func() bool {
		pids = strings.Fields(r.read("children"))
		return len(pids) > 1
	})
	if line, _ := os.ReadFile("/proc/" + pids[0] + "/cmdline"); strings.Contains(string(line), "sleep") {
		t.Error("the child of the first check is left")
	}
}

func TestHTTPProbeSpeaksTheAppsProtocol(t *testing.T) {
	r := newRig(t)
	h2c, wrong := r.web(), r.web()
	h2c.Env = map[string]string{"H2C": "only"}
	h2c.Protocol = model.Protocol_PROTOCOL_H2C
	wrong.Env = h2c.GetEnv()
	r.assign("h2c", h2c)
	r.assign("wrong", wrong)
	r.start()
	r.await("h2c", ready, "")
	r.await("wrong", notReady, "GET /ready got no valid answer")
}

func TestAnOlderRevisionFollowsNoRedirect(t *testing.T) {
	r := newRig(t)
	r.write("ready", "302")
	r.write("broken", "500")
	r.assign("a", r.web())
	r.change(func() { r.specs[0].Defaults = model.Defaults_DEFAULTS_UNSPECIFIED })
	r.start()
	r.await("a", ready, "")
}

func TestProbesKeepTheirHostWithoutAServer(t *testing.T) {
	r := newRig(t)
	r.write("ready", "400")
	named := r.web()
	named.Ready.Host = "own.test"
	routed := func(a *apiv1.Assignment) { a.ProbeHosts = []string{"web.test"} }
	r.assign("a", r.web(), routed)
	r.assign("named", named, routed)
	r.start()
	r.await("a", notReady, "answered 400 for the host web.test")
	r.await("named", notReady, "answered 400 for the host own.test")

	r.must(r.stop(nil))
	r.change(func() { r.assignments["a"].ProbeHosts = nil }) // So only its saved state has the host.
	r.write("ready", "403")
	r.start()
	r.await("a", notReady, "answered 403 for the host web.test")
}

func TestOnlyTimeoutsSinceAPassAreReportedAsSuch(t *testing.T) {
	r := newRig(t)
	spec := r.shell("sleep 600")
	spec.Ready = commandProbe(". ./check")
	spec.Ready.Timeout = durationpb.New(time.Second)
	r.write("check", "sleep 600")
	r.assign("a", spec)
	r.start()
	for i, step := range []struct {
		check     string
		condition apiv1.Condition
		reason    string
		timedOut  bool
	}{
		{"sleep 600", notReady, "took over", false},
		{"true", ready, "", false},
		{"sleep 600", notReady, "took over", true},
		{"false", notReady, "exited", false},
		{"sleep 600", notReady, "took over", false},
	} {
		r.write("next", step.check)
		r.must(os.Rename(r.work+"/next", r.work+"/check"))
		if got := r.await("a", step.condition, step.reason).GetTimedOut(); got != step.timedOut {
			t.Errorf("step %d: timed out is %t", i, got)
		}
	}
}
