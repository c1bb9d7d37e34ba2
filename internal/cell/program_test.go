package cell_test

import (
	"archive/tar"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

func run(step *model.RunStep) *model.Step { return &model.Step{Kind: &model.Step_Run{Run: step}} }

func sh(line string) *model.Step { return shAs("", line) }

func shAs(user, line string) *model.Step {
	return run(&model.RunStep{Args: []string{"sh", "-c", line}, User: user})
}

func serial(steps ...*model.Step) *model.Step {
	return &model.Step{Kind: &model.Step_Serial{Serial: &model.Steps{Steps: steps}}}
}

func parallel(steps ...*model.Step) *model.Step {
	return &model.Step{Kind: &model.Step_Parallel{Parallel: &model.Steps{Steps: steps}}}
}

func codependent(steps ...*model.Step) *model.Step {
	return &model.Step{Kind: &model.Step_Codependent{Codependent: &model.Steps{Steps: steps}}}
}

func within(timeout time.Duration, step *model.Step) *model.Step {
	return &model.Step{
		Kind: &model.Step_Timeout{Timeout: &model.TimeoutStep{Step: step, Timeout: durationpb.New(timeout)}},
	}
}

func attempt(step *model.Step) *model.Step {
	return &model.Step{Kind: &model.Step_Attempt{Attempt: step}}
}

func announce(step *model.Step) *model.Step {
	return &model.Step{
		Kind: &model.Step_Announce{
			Announce: &model.AnnounceStep{Step: step, Start: "going", Success: "good", Failure: "bad"},
		},
	}
}

func download(step *model.DownloadStep) *model.Step {
	return &model.Step{Kind: &model.Step_Download{Download: step}}
}

func upload(step *model.UploadStep) *model.Step {
	return &model.Step{Kind: &model.Step_Upload{Upload: step}}
}

// program gives the steps the test's folder as $WORK.
func (r *rig) program(p *model.Program) *model.Spec {
	return &model.Spec{Program: p, Env: map[string]string{"WORK": r.work}}
}

// blobs serves an archive with the script bin/hello after a delay, and writes uploads to the file "uploaded".
func (r *rig) blobs(delay time.Duration) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPost {
			body, _ := io.ReadAll(request.Body)
			r.write("uploaded", string(body))
			return
		}
		time.Sleep(delay)
		const script = "#!/bin/sh\necho hello\n"
		archive := tar.NewWriter(w)
		defer archive.Close()
		_ = archive.WriteHeader(&tar.Header{Name: "bin/hello", Mode: 0o755, Size: int64(len(script))})
		_, _ = io.WriteString(archive, script)
	}))
	r.Cleanup(server.Close)
	return server.URL
}

type stepCase struct {
	main   *model.Step
	code   int32
	reason string
	// output is sorted, since stdout and stderr have no order between them.
	output []string
}

func (r *rig) runSteps(cases map[string]stepCase) {
	r.Helper()
	for id, c := range cases {
		r.assign(id, r.program(&model.Program{Main: c.main}), asTask(""))
	}
	r.start()
	for id, c := range cases {
		got := r.await(id, exited, "")
		if got.GetExitCode() != c.code || !strings.Contains(got.GetReason(), c.reason) ||
			!slices.Equal(slices.Sorted(slices.Values(got.GetOutput())), c.output) {
			r.Errorf("%s: %v", id, got)
		}
	}
}

func TestEachKindOfStepRunsAndReportsItsFailure(t *testing.T) {
	r := newRig(t)
	url := r.blobs(0)
	r.write("garbage", "not a program")
	r.runSteps(map[string]stepCase{
		"serial": {serial(sh("echo a"), sh("exit 3"), sh("echo never")), 3, "Exited with status 3", []string{"a"}},
		"parallel": {parallel(sh("sleep 0.1; echo late; exit 4"), sh("true"), sh("exit 5")), 4,
			"Exited with status 4; Exited with status 5", []string{"late"}},
		"together": {codependent(sh("sleep 600"), sh("true")), 1, "a codependent step exited", nil},
		"first":    {codependent(sh("sleep 600"), sh("kill -9 $$")), 137, "Exited with status 137", nil},
		"timeout": {within(50*time.Millisecond, serial(attempt(sh("sleep 600")), sh("echo never"))), 1,
			"exceeded 50ms timeout", nil},
		"in-time":  {within(time.Hour, announce(attempt(sh("exit 1")))), 0, "", []string{"going", "good"}},
		"announce": {announce(sh("exit 2")), 2, "status 2", []string{"bad: Exited with status 2", "going"}},
		"quiet":    {run(&model.RunStep{Args: []string{"echo", "hush"}, Quiet: true}), 0, "", nil},
		"literal":  {run(&model.RunStep{Args: []string{"echo", "${BELAY_CELL}"}}), 0, "", []string{"${BELAY_CELL}"}},
		"missing": {run(&model.RunStep{Args: []string{"no-such-program"}}), 1, `"no-such-program" is not in PATH`,
			nil},
		"no-user": {shAs("no-such-user", "true"), 1, `there is no user "no-such-user"`, nil},
		"setting": {serial(sh("mkdir sub"), run(&model.RunStep{
			Args: []string{"sh", "-c", "echo ${PWD#$HOME} $WORK $BELAY_CELL $CELL_SECRET$GOGC"}, Dir: "sub",
			Env: map[string]string{"WORK": "${BELAY_CELL}${PORT}", "BELAY_CELL": "mine"},
		})), 0, "", []string{"/sub c1${PORT} c1"}},
		"limits": {run(&model.RunStep{
			Args:         []string{"awk", "/open files|processes/ {print $(NF-2), $(NF-1)}", "/proc/self/limits"},
			MaxOpenFiles: new(uint64(64)),
			MaxProcesses: new(uint64(3000)),
		}), 0, "", []string{"3000 3000", "64 64"}},
		"limited": {run(&model.RunStep{Args: []string{r.work + "/garbage"}, MaxOpenFiles: new(uint64(64))}), 1,
			"exec format error", nil},
		"transfers": {serial(
			download(&model.DownloadStep{
				Name: "app",
				Url:  url,
				To:   "app",
			}), sh("app/bin/hello >out"), upload(&model.UploadStep{Url: url, From: "out"}),
		), 0, "", []string{"Downloaded app (2.0 KiB)", "Downloading app..."}},
		"checksum": {download(&model.DownloadStep{Url: url, ChecksumAlgorithm: "md5", Checksum: "00"}), 1,
			"Downloading failed: its md5 checksum is", nil},
		"fifo": {serial(sh("mkfifo f"), upload(&model.UploadStep{Url: url, From: "f"})), 1,
			`Uploading failed: cannot read "f": it is not a plain file`, nil},
	})
	if got := r.read("uploaded"); got != "hello" {
		t.Errorf("uploaded %q", got)
	}
}

func TestAProgramMaySetItsPort(t *testing.T) {
	r := newRig(t)
	own := run(&model.RunStep{Args: []string{"printenv", "PORT"}, Env: map[string]string{"PORT": "${PORT}"}})
	r.assign("a", &model.Spec{
		Program:    &model.Program{Main: serial(sh("echo $PORT"), own)},
		ExtraPorts: []string{"admin"},
		Env:        map[string]string{"PORT": "${PORT_ADMIN}"},
	})
	r.start()
	if got := r.await("a", exited, "Exited with status 0").GetOutput(); !slices.Equal(got, []string{"20001", "20000"}) {
		t.Errorf("got %q", got)
	}
}

func TestProgramsRunAfterTheBinaryIsReplaced(t *testing.T) {
	r := newRig(t)
	binary := r.work + "/belay"
	// A child that this process forks could hold a copy open for writing, so another process makes it.
	r.must(exec.Command("cp", self(t), binary).Run())
	r.startBinary(binary)
	r.assign("held", r.shell("sleep 600"))
	r.await("held", notReady, "")
	r.must(os.Remove(binary))
	limited := r.program(&model.Program{
		Main: run(&model.RunStep{Args: []string{"true"}, MaxOpenFiles: new(uint64(64))}),
	})
	r.assign("deleted", limited, asTask(""))
	r.await("deleted", exited, "Exited with status 0")

	r.must(r.stop(nil))
	r.start()
	r.assign("upgraded", r.program(&model.Program{Main: sh("readlink /proc/$PPID/exe")}), asTask(""))
	if got := r.await("upgraded", exited, "").GetOutput(); !slices.Equal(got, []string{self(t)}) {
		t.Errorf("its supervisor is %q, and not the new agent's binary", got)
	}
}

func TestStepsHaveOnlyTheirUsersRights(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("changing the user needs root")
	}
	r := newRig(t)
	url, private := r.blobs(0), r.work+"/private"
	r.must(os.Mkdir(private, 0o770))
	r.write("private/secret", "text\n")
	const one, other = "54321", "54322"
	r.assign("result", r.program(&model.Program{
		Main:       shAs(one, "ln -s $WORK/private/secret r"),
		ResultFile: "r",
	}), asTask(""))
	r.assign("stand-in", r.program(&model.Program{
		Main:          shAs("absent", "id -un; exit 3"),
		OptionalUsers: []string{"absent"},
	}), asTask(""))
	r.runSteps(map[string]stepCase{
		"own": {serial(download(&model.DownloadStep{Url: url, User: one}),
			shAs(one, "stat -c %u:%a . bin/hello >/dev/stdout")), 0, "", []string{"54321:700", "54321:755"}},
		"two": {serial(shAs(one, "touch a"), shAs(other, "touch b"), sh("stat -c %u a b")), 0,
			"", []string{one, other}},
		"limited": {run(&model.RunStep{
			Args:         []string{"sh", "-c", "echo $(id -u) $(id -G) $(ulimit -n)"},
			User:         one,
			MaxOpenFiles: new(uint64(64)),
		}),
			0, "", []string{"54321 54321 64"}},
		"write": {download(&model.DownloadStep{Url: url, To: private, User: one}), 1, "permission denied", nil},
		"read": {upload(&model.UploadStep{Url: url, From: private + "/secret", User: one}), 1,
			"permission denied", nil},
		"after": {serial(download(&model.DownloadStep{Url: url, User: one}), upload(&model.UploadStep{
			Url:  url,
			From: private + "/secret",
		})), 0, "", nil},
	})
	r.await("result", exited, `cannot read the result file "r": permission denied`)
	if output := r.await("stand-in", exited, "status 3").GetOutput(); !slices.Contains(output, "nobody") {
		t.Errorf("the stand-in said %q", output)
	}
}

// stubborn notes each SIGTERM and carries on.
func stubborn(name string) *model.Step {
	const line = `cd $WORK; trap 'echo term >>%s.terms' TERM; echo $$ >%[1]s; while :; do sleep 600 & wait; done`
	return sh(fmt.Sprintf(line, name))
}

func TestStoppingAProgramSignalsEachProcessOnce(t *testing.T) {
	r := newRig(t)
	spec := r.program(&model.Program{
		Main:     parallel(stubborn("main"), sh("setsid sleep 600 & echo $! >$WORK/daemon; wait")),
		Sidecars: []*model.Step{stubborn("sidecar")},
	})
	spec.StopTimeout = durationpb.New(2 * time.Second)
	r.assign("a", spec)
	r.start()
	r.await("a", ready, "")
	main, sidecar, daemon := r.process("main"), r.process("sidecar"), r.process("daemon")
	got := r.finish(r.exec("a", &apiv1.ExecCommand{Args: []string{"sh", "-c", `test "$PWD" = "$HOME" && echo $PORT`}}))
	if got.stdout != "20000\n" {
		t.Errorf("exec gave %+v", got)
	}
	r.allowStop("a")
	r.await("a", exited, "")
	if main.Alive() || sidecar.Alive() || daemon.Alive() {
		t.Error("a process has outlived the instance")
	}
	if got := r.read("main.terms") + " " + r.read("sidecar.terms"); got != "term term" {
		t.Errorf("got %q", got)
	}
}

func TestAProgramEndsWithItsSupervisorSetupOrSidecar(t *testing.T) {
	r := newRig(t)
	r.assign("older", r.shell("sleep 600"))
	r.start()
	r.await("older", notReady, "")
	r.assign("killed", r.program(&model.Program{Main: stubborn("main")}))
	r.assign("setup", r.program(&model.Program{Setup: sh("exit 6"), Main: sh("sleep 600")}))
	r.assign("sidecar", r.program(&model.Program{Main: sh("sleep 600"), Sidecars: []*model.Step{sh("exit 7")}}))
	main := r.process("main")
	r.must(syscall.Kill(int(r.await("killed", ready, "").GetPid()), syscall.SIGKILL))
	r.await("killed", exited, "SIGKILL")
	if main.Alive() {
		t.Error("a step has outlived its supervisor")
	}
	r.await("setup", exited, "Exited with status 6")
	r.await("sidecar", exited, "Exited with status 7")
}

func TestAMonitoredProgramMayLeaveADaemon(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.program(&model.Program{
		Main: sh(`cd $WORK; echo $$ >main
			sh -c 'trap "echo term >terms; exit" TERM; echo $$ >daemon; while :; do sleep 600 & wait; done' &`),
		Monitor: sh(`cd $WORK; ! kill -0 $(cat main) && kill -0 $(cat daemon)`),
	}))
	r.start()
	r.await("a", ready, "")
	daemon := r.process("daemon")
	r.allowStop("a")
	r.await("a", exited, "")
	if daemon.Alive() || r.read("terms") != "term" {
		t.Error("the daemon was not stopped with a SIGTERM")
	}
}

func TestChecksGoOnWithoutTheAgent(t *testing.T) {
	r := newRig(t)
	check := func(path string) []*model.Check {
		return []*model.Check{{Port: "admin", Http: path, Every: quickly(), Timeout: durationpb.New(testTimeout)}}
	}
	spec := r.program(&model.Program{
		Main:        sh("cd $WORK; echo $$ >main; PORT=$PORT_ADMIN exec " + self(t) + " web"),
		Monitor:     sh("false"),
		Checks:      check("/live"),
		ReadyChecks: check("/ready"),
	})
	spec.ExtraPorts = []string{"admin"}
	r.write("live", "302")
	r.write("ready", "503")
	r.assign("a", spec)
	r.startProcess()
	r.await("a", notReady, "GET /live answered 302")
	r.write("live", "200")
	r.await("a", notReady, "GET /ready answered 503")
	r.must(r.stop(nil))
	r.write("ready", "200")
	r.start()
	r.await("a", ready, "")
	r.write("ready", "500")
	r.await("a", notReady, "GET /ready answered 500")
	r.write("live", "500")
	r.await("a", notLive, "failed a check: GET /live answered 500")
	if !r.process("main").Alive() {
		t.Error("it was stopped before the server allowed that")
	}
}

func TestMonitorAndStartTimeout(t *testing.T) {
	r := newRig(t)
	r.assign("monitored", r.program(&model.Program{Main: sh("sleep 600"), Monitor: sh("exit $(cat $WORK/code)")}))
	r.write("code", "3")
	late := r.program(&model.Program{Main: sh("sleep 600"), Monitor: sh("sleep 600")})
	late.StartTimeout = durationpb.New(50 * time.Millisecond)
	r.assign("late", late)
	slow := r.program(&model.Program{
		Setup: download(&model.DownloadStep{Url: r.blobs(2500 * time.Millisecond)}),
		Main:  sh("sleep 600"),
	})
	slow.StartTimeout = late.GetStartTimeout()
	r.assign("slow", slow)
	r.start()
	r.await("monitored", notReady, "Exited with status 3")
	r.write("code", "0")
	r.await("monitored", ready, "")
	r.write("code", "4")
	r.await("monitored", notLive, "failed its monitor: Exited with status 4")
	r.await("late", startTimeout, "was not ready within 50ms")
	r.await("slow", ready, "")
}
