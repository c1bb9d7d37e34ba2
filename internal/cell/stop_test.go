package cell_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

// worker has a job as its child. It notes each signal, and after the first it exits once that job has ended.
func worker() int {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGWINCH)
	job := exec.Command("sh", "-c", "echo $$ >job; "+until("finish")+"; echo finished")
	job.Stdout = os.Stdout
	noted, err := os.Create("signals")
	if err != nil || job.Start() != nil {
		return 1
	}
	note := func(s os.Signal) { fmt.Fprintln(noted, unix.SignalName(s.(syscall.Signal))) }
	note(<-signals)
	err = job.Wait()
	for len(signals) > 0 {
		note(<-signals)
	}
	if err != nil {
		return 1
	}
	return 0
}

// withLongStopTimeout has a spec wait for longer than any test does before it kills.
func withLongStopTimeout(spec *model.Spec) *model.Spec {
	spec.StopTimeout = durationpb.New(10 * testTimeout)
	return spec
}

// firstDefaults makes an assignment's spec one that the first release stored.
func (r *rig) firstDefaults(a *apiv1.Assignment) {
	r.specs[a.GetSpec()].Defaults = model.Defaults_DEFAULTS_UNSPECIFIED
}

// wantWarmStop stops the instance "a", whose worker must get one signal and finish its job.
func (r *rig) wantWarmStop(signal string, meanwhile func()) {
	r.Helper()
	r.read("job")
	r.allowStop("a")
	r.read("signals")
	meanwhile()
	r.write("finish", "")
	report := r.await("a", exited, "")
	if report.GetKilled() {
		r.Errorf("it ended as %v", report)
	}
	if got := r.read("signals"); got != signal {
		r.Errorf("the worker got %q, not one %s", got, signal)
	}
	query := &apiv1.LogQuery{App: report.GetApp()}
	logged := r.lines(r.call(&apiv1.Call{Kind: &apiv1.Call_Logs{Logs: query}}), caughtUp)
	if !slices.Contains(logged, "finished") {
		r.Errorf("its job did not finish: %q", logged)
	}
}

func TestAWorkerIsSignalledOnceAndItsJobFinishes(t *testing.T) {
	for _, c := range []struct{ line, signal string }{
		{line: `exec $W`},
		{line: `cd . && $W; true`},
		{line: `sh -c "sh -c '$W; true'; true"; true`},
		{line: `$W 2>&1 | cat`},
		{line: `while :; do $W; done`},
		{line: `sleep 600 & $W & wait`},
		{line: `setsid $W; true`},
		{line: `trap "" TERM; $W; true`},
		{line: `trap 'kill $p; wait' TERM; $W & p=$!; wait`},
		{line: `trap exit TERM; $W & wait`},
		{line: `trap true EXIT; $W; true`},
		{`exec $W`, "SIGINT"},
		{`$W; true`, "SIGINT"},
		{`sh -c "$W; true"; true`, "SIGINT"},
		{`trap 'kill -INT $p; wait' INT; $W & p=$!; wait`, "SIGINT"},
		{`ulimit -c 0; $W; true`, "SIGQUIT"},
		{`$W; true`, "SIGWINCH"},
	} {
		for _, shell := range []string{"sh", "bash"} {
			t.Run(fmt.Sprint(shell, " ", c.line, " ", c.signal), func(t *testing.T) {
				r := newRig(t)
				r.assign("a", withLongStopTimeout(&model.Spec{
					Dir: r.work, Command: &model.Command{Args: []string{shell, "-c", c.line}},
					Env: map[string]string{"W": self(r) + " worker"}, StopSignal: c.signal,
				}))
				r.start()
				r.wantWarmStop(cmp.Or(c.signal, "SIGTERM"), func() {})
			})
		}
	}
}

func TestTasksMembersAndStepsStopAsInstancesDo(t *testing.T) {
	for name, assign := range map[string]func(r *rig, line string){
		"task":   func(r *rig, line string) { r.assign("a", withLongStopTimeout(r.shell(line)), asTask("web")) },
		"member": func(r *rig, line string) { r.assign("a", withLongStopTimeout(r.member(line)), on("v")) },
		"step": func(r *rig, line string) {
			r.assign("a", withLongStopTimeout(r.program(&model.Program{Main: sh("cd $WORK; " + line)})))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			assign(r, self(r)+" worker; true")
			r.start()
			r.wantWarmStop("SIGTERM", func() {})
		})
	}
}

func TestANewKeeperDoesNotSignalAWorkerAgain(t *testing.T) {
	r := newRig(t)
	r.assign("a", withLongStopTimeout(r.shell(self(r)+" worker; true")))
	r.start()
	r.wantWarmStop("SIGTERM", func() {
		r.killKeeper()
		r.assign("b", r.shell("true"))
		r.await("b", exited, "code 0")
	})
}

func TestAShellWhoseTrapWaitsForItsCommand(t *testing.T) {
	t.Run("a server is signalled", func(t *testing.T) {
		r := newRig(t)
		r.assign("a", withLongStopTimeout(r.shell("trap exit TERM; "+self(r)+" worker")))
		r.start()
		r.wantWarmStop("SIGTERM", func() {})
	})
	t.Run("a job is not", func(t *testing.T) {
		r := newRig(t)
		spec := withLongStopTimeout(r.shell(`trap exit TERM; while :; do sh -c 'echo $$ >job; exec sleep 600'; done`))
		spec.StopTimeout = durationpb.New(2 * time.Second)
		r.assign("a", spec)
		r.start()
		r.read("job")
		r.allowStop("a")
		r.await("a", exited, "did not stop within its stop_timeout")
	})
}

func TestWhatPassesNoSignalOnStopsWithItsChildren(t *testing.T) {
	for _, c := range []struct{ line, signal string }{
		{line: `(setsid sleep 600 &); sh -c 'echo $$ >child; exec sleep 600'; true`},
		{line: `exec xargs sh -c 'echo $$ >child; sleep 600; true'`},
		{line: `sh -c 'echo $$ >child; exec sleep 600' & wait`, signal: "SIGINT"},
	} {
		t.Run(c.line, func(t *testing.T) {
			r := newRig(t)
			spec := withLongStopTimeout(r.shell(c.line))
			spec.StopSignal = c.signal
			r.assign("a", spec)
			r.start()
			child := r.process("child")
			r.allowStop("a")
			r.await("a", exited, "")
			r.wantGone(child)
		})
	}
}

func TestTheFirstDefaultsSignalTheWholeGroup(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.shell("exec "+self(r)+" worker"), r.firstDefaults)
	r.start()
	r.read("job")
	r.allowStop("a")
	r.await("a", exited, "code 1")
}

func TestOutlastingTheStopTimeoutIsReportedAndLogged(t *testing.T) {
	const remark = "belay: this instance did not stop within its stop_timeout of 200ms, and was killed by SIGKILL"
	for name, c := range map[string]struct {
		spec   func(*rig) *model.Spec
		killed bool
	}{
		"the main process": {func(r *rig) *model.Spec {
			return r.shell(`trap "" TERM; echo $$ >main; exec sleep 600`)
		}, true},
		"a shell's child": {func(r *rig) *model.Spec {
			return r.shell(`sh -c 'trap "" TERM; echo $$ >main; exec sleep 600'; true`)
		}, true},
		"a step": {func(r *rig) *model.Spec { return r.program(&model.Program{Main: stubborn("main")}) }, true},
		"one that quits": {func(r *rig) *model.Spec {
			return r.shell(`trap 'kill -KILL $$' TERM; echo $$ >main; sleep 600 & wait`)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			spec := c.spec(r)
			spec.StopTimeout = durationpb.New(testTimeout)
			if c.killed {
				spec.StopTimeout = durationpb.New(200 * time.Millisecond)
			}
			r.assign("a", spec)
			r.start()
			r.read("main")
			r.allowStop("a")
			report := r.await("a", exited, "")
			logged := strings.Join(r.lines(r.logs(&apiv1.LogQuery{}), caughtUp), "\n")
			warned := strings.Contains(r.log.String(), "did not stop in time")
			if report.GetKilled() != c.killed || strings.Contains(logged, remark) != c.killed || warned != c.killed {
				t.Errorf("the report is %v, the warning %t, and the log %q", report, warned, logged)
			}
		})
	}
}
