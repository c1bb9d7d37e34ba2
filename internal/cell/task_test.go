package cell_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/core/model"
)

func asTask(app string) func(*apiv1.Assignment) {
	return func(a *apiv1.Assignment) {
		a.App, a.Index, a.Ports, a.Task = "_task-"+a.GetId(), 0, nil, &apiv1.TaskRun{Id: "job", App: app}
	}
}

func TestATaskGetsNoPortOrIndex(t *testing.T) {
	r := newRig(t)
	spec := r.shell(`echo $(env | grep -E '^(BELAY_|PORT|KEPT)' | grep -Ev '_(IP|FILES)=' | sort); exit 3`)
	spec.Env, spec.ExtraPorts = map[string]string{"KEPT": "${PORT}"}, []string{"admin"}
	r.assign("alone", spec, asTask(""))
	r.assign("of-app", spec, asTask("web"))
	r.start()
	for id, want := range map[string]string{
		"alone":  "BELAY_CELL=c1 BELAY_TASK=job KEPT=${PORT}",
		"of-app": "BELAY_APP=web BELAY_CELL=c1 BELAY_REVISION=7 BELAY_TASK=job KEPT=${PORT}",
	} {
		if got := r.await(id, exited, "code 3"); !slices.Equal(got.GetOutput(), []string{want}) {
			t.Errorf("got %v", got)
		}
	}
}

func TestATaskFailsUnlessItsResultCanBeRead(t *testing.T) {
	r := newRig(t)
	for id, line := range map[string]string{
		"full":   "head -c 10240 /dev/zero >r",
		"over":   "head -c 10241 /dev/zero >r",
		"none":   "true",
		"failed": "echo x >r; exit 2",
	} {
		r.assign(id, r.program(&model.Program{Main: sh(line), ResultFile: "r"}), asTask(""))
	}
	r.start()
	got := r.await("full", exited, "")
	if got.ExitCode == nil || got.GetExitCode() != 0 || len(got.GetResult()) != 10240 {
		t.Errorf("got %v", got)
	}
	for id, reason := range map[string]string{
		"over":   "larger than 10 KiB",
		"none":   "no such file",
		"failed": "Exited with status 2",
	} {
		if got := r.await(id, exited, reason); got.GetExitCode() == 0 || got.GetResult() != nil {
			t.Errorf("got %v", got)
		}
	}
}

func TestResultOutlivesAgentsAndKeepersUntilItIsStored(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.program(&model.Program{
		Main:       sh("until test -e $WORK/go; do sleep 0.02; done; echo once >>$WORK/r"),
		ResultFile: r.work + "/r",
	}), asTask(""))
	r.startProcess()
	if r.await("a", notReady, "").GetPid() == 0 {
		t.Error("it has no PID")
	}
	r.must(r.stop(nil))
	r.killKeeper()
	r.refuse(connect.CodeUnavailable)
	r.start()
	r.write("go", "")
	holds := func(dir string) bool {
		_, err := os.Stat(filepath.Join(r.dir, dir, "a"))
		return err == nil
	}
	r.eventually("the agent has seen its end", func() bool { return !holds("notes") })
	r.must(r.stop(cell.ErrStopInstances))
	r.change(func() { r.refusal = nil })
	r.start()
	got := r.await("a", exited, "")
	if got.ExitCode == nil || got.GetExitCode() != 0 || string(got.GetResult()) != "once\n" {
		t.Errorf("got %v", got)
	}
	r.change(func() { delete(r.assignments, "a") })
	r.eventually("its result has gone", func() bool { return !holds("programs") })
}

func TestLogsUntilExit(t *testing.T) {
	r := newRig(t)
	<-r.start()
	follow := func(id string) *callStream {
		return r.call(&apiv1.Call{
			Kind: &apiv1.Call_Logs{Logs: &apiv1.LogQuery{App: "_task-a", Follow: true, UntilExitOf: id}},
		})
	}
	count := func(s *callStream) (lines int) {
		for answer := receive(r, s.answers); answer != nil; answer = receive(r, s.answers) {
			if answer.GetError() != "" {
				t.Error(answer.GetError())
			}
			lines += len(answer.GetLogs().GetLines())
		}
		s.leave()
		return lines
	}
	r.assign("a", r.shell("until test -e go; do sleep 0.02; done; seq 5000; printf unfinished"), asTask(""))
	during := follow("a")
	r.lines(during, caughtUp)
	r.write("go", "")
	got := []int{count(during), count(follow("a")), count(follow("unknown"))}
	if !slices.Equal(got, []int{5001, 5001, 5001}) {
		t.Errorf("got %v lines", got)
	}
}

func TestTheLongestAppNameFitsInFileNames(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.shell("echo text"), func(a *apiv1.Assignment) { a.App = "-" + strings.Repeat("A_", 99) + "9" })
	r.start()
	if got := r.await("a", exited, "code 0"); !slices.Equal(got.GetOutput(), []string{"text"}) {
		t.Errorf("got %v", got)
	}
}
