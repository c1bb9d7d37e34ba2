package cell_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// beginHook starts a hook that never ends by itself, and returns its leader and a child that has left its session.
func (r *rig) beginHook(instance, id string) []process.Identity {
	r.Helper()
	const line = `echo %[1]s >>runs; (setsid sleep 600 & echo $! >%[1]s.child); echo $$ >%[1]s; exec sleep 600`
	r.assignHook(instance, hookOf(id, fmt.Sprintf(line, id)))
	return []process.Identity{r.process(id), r.process(id + ".child")}
}

func TestHooksRunOnAMemberThatIsNotReady(t *testing.T) {
	r := newRig(t)
	spec := r.member("sleep 600")
	spec.Ready = commandProbe("false")
	spec.Env = map[string]string{
		"A":   "member's",
		"B":   "member's",
		"KEY": "${secret.key}",
	}
	r.change(func() { r.secrets = map[string][]byte{"key": []byte("snapdragon")} })
	r.assign("a", spec, on("v1"))
	first := hookOf("t1", "")
	first.Command = &model.Command{Args: []string{"sh", "-c", `cat; echo "$A $B $0 $KEY"`, "${PORT}"}}
	first.Env = map[string]string{"B": "${PORT}"}
	r.assignHook("a", first)
	r.start()
	end := r.awaitHook("a", "t1")
	if end.GetFailure() != "" || end.GetStdout() != "member's ${PORT} 20000 ${secret.key}\n" {
		t.Errorf("got %v", end)
	}
	r.await("a", notReady, "")

	end = r.runHook("a", "t2", `printf "no quorum with $KEY" >&2; exit 69`)
	if end.GetFailure() != "exited with code 69" || end.GetStdout() != "" ||
		!slices.Equal(end.GetOutput(), []string{"no quorum with ${secret.key}"}) {
		t.Errorf("got %v", end)
	}
	if log := r.log.String(); !strings.Contains(log, "no quorum with") || strings.Contains(log, "snapdragon") {
		t.Errorf("the cell logged:\n%s", log)
	}

	end = r.runHook("a", "t3", `printf '\377'; head -c 3000000 /dev/zero | tr '\0' x; echo; seq 100`)
	if size := len(end.GetStdout()); size > 8<<10 || size < 8000 || !strings.HasPrefix(end.GetStdout(), "\uFFFDxx") {
		t.Errorf("stdout has %d bytes: %.20q", size, end.GetStdout())
	}
	if lines := end.GetOutput(); len(lines) != 20 || lines[19] != "100" {
		t.Errorf("the last lines are %q", lines)
	}

	r.assignHook("a", &apiv1.Attempt{
		Id:      "t4",
		Command: &model.Command{Args: []string{"no-such-program"}},
		Timeout: durationpb.New(time.Hour),
	})
	if failure := r.awaitHook("a", "t4").GetFailure(); !strings.Contains(failure, `"no-such-program" is not in PATH`) {
		t.Errorf("got %q", failure)
	}
	slow := hookOf("t5", "sleep 600")
	slow.Timeout = quickly()
	r.assignHook("a", slow)
	if failure := r.awaitHook("a", "t5").GetFailure(); failure != "took over 30ms" {
		t.Errorf("got %q", failure)
	}
}

func TestAHookRunEndsWithAllItsProcessesAndIsNotRepeated(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.member(until("quit")), on("v1"))
	r.startProcess()
	r.await("a", ready, "")
	ends := []struct {
		id string
		by func()
	}{
		{"dropped", func() { r.assignHook("a", nil) }},
		{"agent", func() {
			r.must(r.stop(nil))
			r.startProcess()
		}},
		{"keeper", r.killKeeper},
		{"both", func() {
			// So that it cannot clear up after the agent.
			r.must(syscall.Kill(r.identify(r.keeper()).PID, syscall.SIGSTOP))
			r.must(r.stop(nil))
			r.killKeeper()
			r.start()
		}},
		{"stopped", func() {
			r.must(r.stop(nil))
			r.start()
		}},
		{"member", func() { r.write("quit", "") }},
	}
	var ids []string
	for _, end := range ends {
		if end.id == "member" {
			// A store that has gone back asks for an old one.
			if again := r.runHook("a", "dropped", "echo again >>runs"); again.GetFailure() != "was interrupted" {
				t.Errorf("an old ID gave %v", again)
			}
		}
		r.eventually("there is a keeper", func() bool { return r.runHook("a", rand.Text(), "true").GetFailure() == "" })
		processes := r.beginHook("a", end.id)
		end.by()
		if failure := r.awaitHook("a", end.id).GetFailure(); failure != "was interrupted" {
			t.Errorf("%s: got %q", end.id, failure)
		}
		r.wantGone(processes...)
		ids = append(ids, end.id)
	}
	r.await("a", exited, "")
	if diff := cmp.Diff(ids, strings.Fields(r.read("runs"))); diff != "" {
		t.Error(diff)
	}
}

func TestTheNextHookWaitsUntilTheLastHasGone(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.member("sleep 600"), on("v1"))
	r.start()
	r.beginHook("a", "t1")
	if end := r.runHook("a", "t2", `! kill -0 $(cat t1) && ! kill -0 $(cat t1.child)`); end.GetFailure() != "" {
		t.Errorf("got %v", end)
	}
}

func TestAHooksResultOutlivesItsAgentAndItsMember(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.member(until("quit")), on("v1"))
	r.assignHook("a", hookOf("t1", "echo >>runs; "+until("go")+"; echo done"))
	r.start()
	r.read("runs")
	r.refuse(connect.CodeUnavailable)
	r.write("go", "")
	note := filepath.Join(r.dir, "attempts", "a")
	r.eventually("its end is noted", func() bool {
		text, _ := os.ReadFile(note)
		return bytes.Contains(text, []byte("done"))
	})
	r.write("quit", "")
	r.awaitAbsence(filepath.Join(r.dir, "notes", "a"))
	r.must(r.stop(nil))
	r.change(func() { r.refusal = nil })
	r.start()
	end := r.await("a", exited, "code 0").GetAttempt()
	if end.GetId() != "t1" || end.GetFailure() != "" || end.GetStdout() != "done\n" {
		t.Errorf("got %v", end)
	}
	r.change(func() { delete(r.assignments, "a") })
	r.awaitAbsence(note)
}
