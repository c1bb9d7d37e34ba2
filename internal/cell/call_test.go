package cell_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
)

func TestLogsAreBatchedTailedAndFollowed(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.shell("seq 30000; exit 1"))
	r.assign("other", r.shell("echo of another app"), func(a *apiv1.Assignment) { a.App = "other" })
	r.start()
	r.await("a", exited, "")
	r.await("other", exited, "")
	r.assign("b", r.shell("echo oops >&2"))
	r.await("b", exited, "")
	r.change(func() { clear(r.assignments) })

	count := 0
	for s, done := r.logs(&apiv1.LogQuery{Index: proto.Int32(0)}), false; !done; {
		batch := receive(r, s.answers).GetLogs()
		if batch == nil || proto.Size(batch) > 256<<10 {
			t.Fatalf("got a batch of %d bytes", proto.Size(batch))
		}
		for _, line := range batch.GetLines() {
			count++
			if string(line.GetText()) != strconv.Itoa(count) {
				t.Fatalf("line %d is %v", count, line)
			}
		}
		done = batch.GetCaughtUp()
	}
	if count != 30000 {
		t.Errorf("got %d lines", count)
	}

	tail := receive(r, r.logs(&apiv1.LogQuery{Tail: proto.Int32(2)}).answers).GetLogs().GetLines()
	if len(tail) != 2 || string(tail[0].GetText()) != "30000" || !tail[1].GetStderr() ||
		tail[1].GetInstance() != "b" || tail[1].GetIndex() != 2 {
		t.Fatalf("the tail is %v", tail)
	}
	follow := r.logs(&apiv1.LogQuery{Since: tail[0].GetTime(), Follow: true})
	if got := r.lines(follow, caughtUp); !slices.Equal(got, []string{"oops"}) {
		t.Errorf("since gave %q", got)
	}
	r.assign("c", r.shell("echo later"))
	if got := r.lines(follow, holding("later")); len(got) != 1 {
		t.Errorf("follow gave %q", got)
	}
}

func (r *rig) exec(id string, command *apiv1.ExecCommand) *callStream {
	return r.call(&apiv1.Call{Kind: &apiv1.Call_Exec{Exec: &apiv1.ExecCall{Instance: id, Command: command}}})
}

func (r *rig) input(s *callStream, input *apiv1.ExecInput) {
	r.Helper()
	r.must(s.Send(&apiv1.AnswerResponse{Input: input}))
}

func stdin(text string) *apiv1.ExecInput {
	return &apiv1.ExecInput{Message: &apiv1.ExecInput_Stdin{Stdin: []byte(text)}}
}

func closeStdin() *apiv1.ExecInput {
	return &apiv1.ExecInput{Message: &apiv1.ExecInput_CloseStdin{CloseStdin: true}}
}

type execResult struct {
	stdout, stderr, failure string
	code                    int32
}

// finish takes the code and the failure from the last message alone.
func (r *rig) finish(s *callStream) (result execResult) {
	r.Helper()
	defer s.leave()
	for {
		answer := receive(r, s.answers)
		if answer == nil {
			return result
		}
		result.stdout += string(answer.GetOutput().GetStdout())
		result.stderr += string(answer.GetOutput().GetStderr())
		result.code, result.failure = answer.GetOutput().GetExitCode(), answer.GetError()
	}
}

func runningRig(t *testing.T) *rig {
	r := newRig(t)
	spec := r.shell("sleep 600")
	spec.Ready = commandProbe("true")
	spec.Ready.Every = nil
	r.assign("a", spec)
	r.start()
	r.await("a", ready, "")
	return r
}

func TestExecPassesInputOutputAndTheExitCode(t *testing.T) {
	r := runningRig(t)
	s := r.exec("a", &apiv1.ExecCommand{Args: []string{"sh", "-c", "cat; echo $PORT $(pwd) >&2; sleep 600 & exit 5"}})
	big := strings.Repeat("0123456789", 30_000)
	r.input(s, stdin(big))
	r.input(s, closeStdin())
	if got := r.finish(s); got != (execResult{stdout: big, stderr: "20000 " + r.work + "\n", code: 5}) {
		t.Errorf("got %d bytes, %q, code %d, %q", len(got.stdout), got.stderr, got.code, got.failure)
	}
	got := r.finish(r.exec("a", &apiv1.ExecCommand{Args: []string{"no-such-program"}}))
	if !strings.Contains(got.failure, `"no-such-program" is not in PATH`) {
		t.Errorf("got %+v", got)
	}
	got = r.finish(r.exec("b", &apiv1.ExecCommand{Args: []string{"true"}}))
	if !strings.Contains(got.failure, "instance b is not running") {
		t.Errorf("got %+v", got)
	}
}

func TestExecOnATerminal(t *testing.T) {
	r := runningRig(t)
	s := r.exec("a", &apiv1.ExecCommand{
		Args: []string{
			"sh", "-c", "stty -echo; echo $TERM $(stty size) >/dev/tty; echo >up; cat; stty size; exit 2",
		},
		Terminal: &apiv1.WindowSize{Rows: 24, Columns: 80}, Term: "vt100",
	})
	r.read("up")
	r.input(s, &apiv1.ExecInput{Message: &apiv1.ExecInput_Resize{Resize: &apiv1.WindowSize{Rows: 50, Columns: 132}}})
	r.input(s, stdin("typed\n"))
	r.input(s, closeStdin())
	if got := r.finish(s); got != (execResult{stdout: "vt100 24 80\r\ntyped\r\n50 132\r\n", code: 2}) {
		t.Errorf("got %+v", got)
	}
}

func TestExecIsKilledWithItsChildren(t *testing.T) {
	for name, end := range map[string]func(*rig, *callStream){
		"the user leaves": func(_ *rig, s *callStream) { s.leave() },
		"the user leaves behind unread input": func(r *rig, s *callStream) {
			for range 4 {
				r.input(s, stdin(strings.Repeat("x", 60_000)))
			}
			s.leave()
		},
		"the instance ends": func(r *rig, _ *callStream) { r.allowStop("a") },
		"the agent stops":   func(r *rig, _ *callStream) { r.must(r.stop(nil)) },
	} {
		t.Run(name, func(t *testing.T) {
			r := runningRig(t)
			s := r.exec("a", &apiv1.ExecCommand{Args: []string{"sh", "-c", family + "sleep 600"}})
			children := r.family()
			end(r, s)
			for _, child := range children {
				r.awaitExit(child)
			}
		})
	}
}
