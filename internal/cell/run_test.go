package cell_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"connectrpc.com/connect"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// until is a line of sh that waits for a file.
func until(name string) string { return "until [ -e " + name + " ]; do sleep 0.02; done" }

func TestAnInstanceGetsOnlyItsOwnVariables(t *testing.T) {
	r := newRig(t)
	r.assign("a", &model.Spec{
		Command:    &model.Command{Args: []string{"env", "ARG=${PORT} $${PORT} ${other}"}},
		ExtraPorts: []string{"admin-ui"},
		Env:        map[string]string{"URL": "http://${BELAY_IP}:${PORT_ADMIN_UI}", "TZ": "UTC"},
	})
	r.start()
	got := map[string]string{}
	for _, line := range r.await("a", exited, "exited with code 0").GetOutput() {
		name, value, _ := strings.Cut(line, "=")
		got[name] = value
	}
	want := map[string]string{
		"PORT": "20000", "PORT_ADMIN_UI": "20001", "BELAY_IP": r.ip.String(), "BELAY_APP": "web", "BELAY_INDEX": "0",
		"BELAY_INSTANCE": "a", "BELAY_REVISION": "7", "BELAY_CELL": "c1", "BELAY_FILES": r.dir + "/instances/a/files",
		"URL": "http://" + r.ip.String() + ":20001", "TZ": "UTC", "ARG": "20000 ${PORT} ${other}",
	}
	for _, name := range []string{"PATH", "HOME", "LANG"} {
		if value, ok := os.LookupEnv(name); ok {
			want[name] = clipped(name + "=" + value)[len(name)+1:]
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func clipped(line string) string {
	if len(line) > 1024 {
		return line[:1021] + "…"
	}
	return line
}

func TestProcessStartsClean(t *testing.T) {
	r := newRig(t)
	r.assign("signals", &model.Spec{
		Command: &model.Command{Args: []string{"grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"}},
	})
	r.assign("stdio", r.shell("readlink /proc/self/fd/0; ls /proc/self/fd; echo again >/dev/stdout"))
	r.startProcess()
	diff := cmp.Diff([]string{"SigBlk:\t0000000000000000", "SigIgn:\t0000000000000000"},
		r.await("signals", exited, "").GetOutput())
	if diff != "" {
		t.Error(diff)
	}
	diff = cmp.Diff([]string{"/dev/null", "0", "1", "2", "3", "again"}, r.await("stdio", exited, "").GetOutput())
	if diff != "" {
		t.Error(diff)
	}
}

func TestFilesAndScratchLastUntilTheExit(t *testing.T) {
	r := newRig(t)
	r.assign("a", &model.Spec{
		Files: map[string]*model.File{"etc/app.conf": {Content: "listen ${PORT}\n"}},
		Env:   map[string]string{"OUT": r.work},
		Command: &model.Command{Shell: `mkdir locked; touch locked/file; chmod 500 locked
			trap 'cat $BELAY_FILES/etc/app.conf >$OUT/conf; exit' TERM
			echo $(pwd) $(stat -c %a . $BELAY_FILES $BELAY_FILES/etc/app.conf) >$OUT/seen; sleep 600 & wait`},
	})
	r.start()
	if got, want := r.read("seen"), r.dir+"/instances/a/scratch 700 700 600"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	r.allowStop("a")
	if output := r.await("a", exited, "").GetOutput(); len(output) > 0 {
		t.Errorf("an instance that was told to stop reported output: %q", output)
	}
	if got := r.read("conf"); got != "listen 20000" {
		t.Errorf("the file held %q", got)
	}
	r.change(func() { delete(r.assignments, "a") })
	r.eventually("only its log is left", func() bool {
		left, _ := filepath.Glob(r.dir + "/[in]*/*")
		pipes, _ := filepath.Glob(r.dir + "/keeper/*/*")
		return len(left)+len(pipes) == 0
	})
}

func TestAnInstanceRunsAsItsUser(t *testing.T) {
	nobody, err := user.Lookup("nobody")
	if os.Geteuid() != 0 || err != nil {
		t.Skip("changing the user needs root, and the user nobody")
	}
	r := newRig(t)
	show := &model.Command{
		Shell: `echo $(id -u) $(id -G) $HOME $(cat $BELAY_FILES/d/f) >/dev/stdout
			touch scratch; test -r $BELAY_FILES/../../../notes`,
	}
	files := map[string]*model.File{"d/f": {Content: "secret"}}
	r.assign("name", &model.Spec{User: "nobody", Command: show, Files: files})
	r.assign("ids", &model.Spec{User: "54321:54322", Command: show, Files: files})
	r.must(os.Mkdir(r.work+"/private", 0o700))
	r.assign("barred", &model.Spec{User: "nobody", Command: show, Dir: r.work + "/private"})
	r.start()
	for id, want := range map[string]string{
		"name": fmt.Sprintf("%s %s %s secret", nobody.Uid, nobody.Gid, nobody.HomeDir),
		"ids":  "54321 54322 / secret",
	} {
		if diff := cmp.Diff([]string{want}, r.await(id, exited, "code 1").GetOutput()); diff != "" {
			t.Error(id, diff)
		}
	}
	r.await("barred", exited, `user "nobody" may not enter `+r.work+"/private")
}

func TestUserWhoCannotEnterTheDataFolder(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("changing the user needs root")
	}
	r := newRig(t)
	r.must(os.Chmod(r.work+"/..", 0o700))
	r.assign("outside", &model.Spec{
		User:    "54321",
		Command: &model.Command{Shell: `cat $BELAY_FILES/f; touch here && pwd`},
		Files:   map[string]*model.File{"f": {Content: "text\n"}},
	})
	r.start()
	const home = "/var/lib/belay-instances/outside"
	diff := cmp.Diff([]string{"text", home + "/scratch"}, r.await("outside", exited, "code 0").GetOutput())
	if diff != "" {
		t.Error(diff)
	}
	r.eventually("its folder has gone", func() bool {
		_, err := os.Stat(home)
		return os.IsNotExist(err)
	})
}

func TestWhatCannotRunSaysWhy(t *testing.T) {
	r := newRig(t)
	r.write("local", "#!/bin/sh\nexit 4\n")
	r.write("windows", "#!/bin/sh\r\n")
	r.write("text", "hello\n")
	r.must(os.WriteFile(r.work+"/plain", nil, 0o644))
	run := func(args ...string) *model.Spec { return &model.Spec{Dir: r.work, Command: &model.Command{Args: args}} }
	otherUser := "cannot run as user \"54321\", because this cell does not run as root"
	if os.Geteuid() == 0 {
		otherUser = "exited with code 0"
	}
	cases := []struct {
		spec   *model.Spec
		reason string
	}{
		{run("./local"), "exited with code 4"},
		{&model.Spec{Env: map[string]string{"PATH": r.work}, Command: run("local").Command}, "exited with code 4"},
		{r.shell("kill -SEGV $$"), "was killed by SIGSEGV"},
		{run("no-such-program"), `"no-such-program" is not in PATH; install it`},
		{run("local"), `write "./local"`},
		{run("./absent"), r.work + `/absent" does not exist`},
		{run("./plain"), "chmod +x"},
		{run("./windows"), "its interpreter is missing"},
		{run("./text"), "no #! line"},
		{&model.Spec{Dir: "/no/such/dir", Command: run("true").Command}, `the folder "/no/such/dir" does not exist`},
		{&model.Spec{User: "no-such-user", Command: run("true").Command}, `there is no user "no-such-user"`},
		{&model.Spec{User: "0:no-such-group", Command: run("true").Command}, `there is no group "no-such-group"`},
		{&model.Spec{User: "54321", Command: run("true").Command}, otherUser},
		{&model.Spec{
			Files:   map[string]*model.File{"../../../escape": {}},
			Command: run("true").Command,
		}, "cannot write its files"},
	}
	for i, c := range cases {
		r.assign(fmt.Sprint("i", i), c.spec)
	}
	r.assign("../keeper", run("true"))
	r.start()
	for i, c := range cases {
		r.await(fmt.Sprint("i", i), exited, c.reason)
	}
	r.await("../keeper", exited, "cannot read its assignment")
}

func TestCrashReportsItsLastLines(t *testing.T) {
	r := newRig(t)
	r.assign("many", r.shell(`seq 100; printf 'bad \377\000 and no end'; exit 3`))
	r.assign("long", r.shell(`for i in 1 2 3 4 5; do printf "é%.0s" $(seq 400); echo; done`))
	r.start()
	report := r.await("many", exited, "exited with code 3")
	lines := report.GetOutput()
	if report.GetExitCode() != 3 || len(lines) != 20 || lines[0] != "82" || lines[19] != "bad \uFFFD\x00 and no end" {
		t.Errorf("got %v", report)
	}
	if text := strings.Join(r.await("long", exited, "").GetOutput(), ""); len(text) != 1600 || !utf8.ValidString(text) {
		t.Errorf("got %d bytes: %q", len(text), text)
	}
}

func TestAPortIsTakenOnlyIfAnotherProgramListens(t *testing.T) {
	r := newRig(t)
	taken, err := net.Listen("tcp", r.ip.String()+":20001")
	r.must(err)
	defer taken.Close()
	// The side that closes first keeps its port in TIME_WAIT.
	used, err := net.Listen("tcp", r.ip.String()+":20010")
	r.must(err)
	caller, err := net.Dial("tcp", used.Addr().String())
	r.must(err)
	callee, err := used.Accept()
	r.must(err)
	r.must(errors.Join(callee.Close(), caller.Close(), used.Close()))
	r.eventually("no child of another test holds the listener", func() bool {
		again, err := net.Dial("tcp", used.Addr().String())
		return err != nil || again.Close() != nil
	})

	spec := r.shell("touch ran")
	spec.ExtraPorts = []string{"admin"}
	r.assign("taken", spec)
	r.assign("used", r.web())
	r.start()
	r.await("taken", portTaken, "port 20001")
	r.await("used", ready, "")
	if _, err := os.Stat(r.work + "/ran"); err == nil {
		t.Error("it was spawned")
	}
}

// family starts children that try to outlive their parent, each of which writes its PID to a file.
const family = `
	sh -c 'trap "" TERM; echo $$ >deaf; exec sleep 600' &
	setsid sh -c 'trap "" TERM; echo $$ >session; exec sleep 600' &
	(env -i setsid sh -c 'trap "" TERM; echo $$ >daemon; exec sleep 600' </dev/null >/dev/null 2>&1 &)
`

func (r *rig) family() []process.Identity {
	return []process.Identity{r.process("deaf"), r.process("session"), r.process("daemon")}
}

func (r *rig) wantGone(all ...process.Identity) {
	r.Helper()
	for i, id := range all {
		if id.Alive() {
			r.Errorf("process %d, the one at %d, is left", id.PID, i)
		}
	}
}

func TestNoChildIsLeft(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"stop":  func(r *rig) { r.allowStop("a") },
		"crash": func(r *rig) { r.write("crash", "") },
		"stop under a new keeper": func(r *rig) {
			r.killKeeper()
			r.allowStop("a")
		},
		"crash under a new keeper": func(r *rig) {
			r.killKeeper()
			r.write("crash", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			spec := r.shell(family + until("crash"))
			spec.StopTimeout = durationpb.New(200 * time.Millisecond)
			spec.Ready = commandProbe("true")
			r.assign("a", spec)
			r.assign("other", r.shell(`(setsid sh -c 'echo $$ >other; exec sleep 600' &); sleep 600`))
			r.start()
			r.await("a", ready, "")
			children, other := r.family(), r.process("other")
			end(r)
			r.await("a", exited, "")
			r.wantGone(children...)
			if !other.Alive() {
				t.Error("another instance's daemon was killed")
			}
		})
	}
}

func TestChildrenGetTheStopTimeout(t *testing.T) {
	r := newRig(t)
	r.write("graceful", "#!/bin/sh\ntrap 'echo >$1.term; "+until("finish")+
		"; echo done >$1.done; exit' TERM\necho >$1.up; sleep 600 & wait\n")
	spec := r.shell("echo $$ >shell; setsid ./graceful apart & ./graceful child; true")
	spec.StopTimeout = durationpb.New(10 * testTimeout)
	r.assign("a", spec)
	r.start()
	r.read("child.up")
	r.read("apart.up")
	shell := r.process("shell")
	r.allowStop("a")
	r.read("child.term")
	r.awaitExit(shell)
	if _, err := os.Stat(r.work + "/apart.term"); err == nil {
		t.Error("a child outside the group was signalled before the group had gone")
	}
	r.write("finish", "")
	if code := r.await("a", exited, "SIGTERM").GetExitCode(); code != 143 {
		t.Errorf("exit code %d", code)
	}
	r.read("child.done")
	r.read("apart.done")
}

func TestAssignmentsThatMustNotSpawn(t *testing.T) {
	r := newRig(t)
	r.assign("released", r.shell("touch ran"), func(a *apiv1.Assignment) { a.Released = true })
	r.assign("spawned", r.shell("touch ran"), func(a *apiv1.Assignment) { a.Spawned = true })
	receive(r, r.start())
	first := r.firstRequest()
	if first["released"].GetCondition() != exited || first["spawned"].GetCondition() != interrupted {
		t.Errorf("the first report has %v", first)
	}
	r.must(r.stop(nil))
	if _, err := os.Stat(r.work + "/ran"); err == nil || r.keeper() != 0 {
		t.Errorf("the command ran, or the keeper, %d, stayed", r.keeper())
	}
}

func TestAnUnassignedInstanceStopsUnlessTheHistoryIsAnother(t *testing.T) {
	r := newRig(t)
	r.assign("dropped", r.web())
	r.assign("lost", r.web())
	r.start()
	r.await("dropped", ready, "")
	lost := r.identify(r.await("lost", ready, "").GetPid())
	r.change(func() { delete(r.assignments, "dropped") })
	r.await("dropped", exited, "SIGTERM")

	r.change(func() {
		r.history = "restored"
		clear(r.assignments)
		clear(r.reports)
	})
	r.await("lost", ready, "")
	r.must(r.stop(nil))
	receive(r, r.start())
	r.assign("later", r.web())
	r.await("later", ready, "")
	if !lost.Alive() {
		t.Error("an instance of another history was stopped")
	}
}

func TestTheAgentEndsWhenTheServerRefusesIt(t *testing.T) {
	for _, code := range []connect.Code{connect.CodeUnauthenticated, connect.CodeFailedPrecondition} {
		t.Run(code.String(), func(t *testing.T) {
			r := newRig(t)
			c := r.config()
			c.Ready = func() { r.refuse(code) }
			for _, when := range []string{"while it runs", "at the start"} {
				err := cell.Run(t.Context(), c)
				if connect.CodeOf(err) != code ||
					!strings.Contains(err.Error(), "the server refuses cell c1: not now") {
					t.Errorf("%s: got %v", when, err)
				}
			}
		})
	}
}

func TestAnAddressOfAnotherMachineIsRefused(t *testing.T) {
	if on, _ := os.ReadFile("/proc/sys/net/ipv6/ip_nonlocal_bind"); string(on) != "0\n" {
		t.Skip("this machine has no IPv6, or binds to any address")
	}
	r := newRig(t)
	c := r.config()
	c.IP = netip.MustParseAddr("2001:db8::1")
	err := cell.Run(t.Context(), c)
	if err == nil || !strings.Contains(err.Error(), "2001:db8::1 is not an address of this machine") {
		t.Errorf("got %v", err)
	}
}

func TestEphemeralPortsGetAWarning(t *testing.T) {
	r := newRig(t)
	var log strings.Builder
	ctx, cancel := context.WithCancel(t.Context())
	c := r.config()
	c.FirstPort, c.LastPort = 1024, 65535
	c.Log = slog.New(slog.NewTextHandler(&log, nil))
	c.Ready = cancel
	r.must(cell.Run(ctx, c))
	if !strings.Contains(log.String(), "overlap the ephemeral range") {
		t.Errorf("it logged %q", log.String())
	}
}

func TestNewerFolderIsLeftAlone(t *testing.T) {
	r := newRig(t)
	r.must(errors.Join(os.Mkdir(r.dir, 0o711), os.WriteFile(r.dir+"/version", []byte("2\n"), 0o600)))
	err := cell.Run(t.Context(), r.config())
	if err == nil || !strings.Contains(err.Error(), "written by a newer belay") {
		t.Errorf("got %v", err)
	}
	if entries, _ := os.ReadDir(r.dir); len(entries) != 1 {
		t.Errorf("the folder has %v", entries)
	}
}
