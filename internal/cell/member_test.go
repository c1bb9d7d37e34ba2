package cell_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

// on makes an assignment that of the member web/0.
func on(volume string) func(*apiv1.Assignment) {
	return func(a *apiv1.Assignment) {
		a.Index, a.Member = 0, &apiv1.Membership{Volume: volume, Address: "web-0.web.internal:20000"}
	}
}

func (r *rig) member(line string) *model.Spec {
	spec := r.shell(line)
	spec.Ready = commandProbe("true")
	return spec
}

func hookOf(id, line string) *apiv1.Attempt {
	return &apiv1.Attempt{Id: id, Command: &model.Command{Shell: line}, Timeout: durationpb.New(time.Hour)}
}

func (r *rig) assignHook(instance string, attempt *apiv1.Attempt) {
	r.change(func() { r.assignments[instance].Member.Attempt = attempt })
}

// awaitHook waits until an instance's latest report has the end of a hook run.
func (r *rig) awaitHook(instance, id string) (end *apiv1.AttemptReport) {
	r.Helper()
	r.eventually("attempt "+id+" has ended", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if reports := r.reports[instance]; len(reports) > 0 {
			end = reports[len(reports)-1].GetAttempt()
		}
		return end.GetId() == id
	})
	return end
}

func (r *rig) runHook(instance, id, line string) *apiv1.AttemptReport {
	r.Helper()
	r.assignHook(instance, hookOf(id, line))
	return r.awaitHook(instance, id)
}

// file is the path of a file of the instance "a".
func (r *rig) file(name string) string {
	return filepath.Join(r.dir, "instances", "a", "files", name)
}

func (r *rig) awaitFile(path, want string) {
	r.Helper()
	r.eventually(path+" holds "+want, func() bool {
		if info, err := os.Lstat(path); err != nil || info.Mode() != 0o600 {
			return false
		}
		text, _ := os.ReadFile(path)
		return string(text) == want
	})
}

func TestAMemberGetsItsVolumeRosterAndVariables(t *testing.T) {
	r := newRig(t)
	peer := &apiv1.Peer{
		Ip:          "127.0.0.7",
		Ports:       map[string]int32{"": 20000, "dist": 20001},
		Address:     "web-0.web.internal:20000",
		DirectNames: []string{"web-0.web.internal"},
	}
	r.change(func() { r.rosters = []*apiv1.Roster{{App: "web", Instances: 2, Peers: []*apiv1.Peer{peer}}} })
	spec := r.member(`printf ' v1.2 \nmore\n' >"$BELAY_ABOUT"; cp "$BELAY_FILES/hosts" hosts; touch up; sleep 600`)
	spec.Env, spec.Ready = map[string]string{"BOTH": "${BELAY_VOLUME} ${BELAY_ADDRESS}"}, commandProbe("test -e up")
	r.assign("a", spec, on("v1"))
	r.start()
	if about := r.await("a", ready, "").GetAbout(); about != "v1.2" {
		t.Errorf("about is %q", about)
	}
	const hosts = "127.0.0.1 localhost\n127.0.0.7 web-0.web.internal"
	if got := r.read("hosts"); got != hosts {
		t.Errorf("it started with the hosts %q", got)
	}
	end := r.runHook("a", "t1", `echo "$BOTH"; tr -d ' \n' <"$BELAY_FILES/members.json"`)
	want := r.dir + "/volumes/v1 web-0.web.internal:20000\n" +
		`{"app":"web","instances":2,"members":[{"index":0,"address":"web-0.web.internal:20000",` +
		`"ip":"127.0.0.7","port":20000,"extra_ports":{"dist":20001}}]}`
	if diff := cmp.Diff(want, end.GetStdout()); diff != "" {
		t.Error(diff)
	}

	second := &apiv1.Peer{Index: 1, Ip: "127.0.0.8", ProxiedNames: map[string]int32{"web-1.example.com": 30001}}
	r.change(func() { r.rosters = []*apiv1.Roster{{App: "web", Instances: 2, Peers: []*apiv1.Peer{peer, second}}} })
	r.awaitFile(r.file("hosts"), hosts+"\n"+r.ip.String()+" web-1.example.com\n")
	text := r.runHook("a", "t2", `cat "$BELAY_FILES/members.json"`).GetStdout()
	if !strings.Contains(text, "127.0.0.8") {
		t.Errorf("members.json is %s", text)
	}
}

func (r *rig) revise(instance string, spec *model.Spec, attempt *apiv1.Attempt) {
	r.change(func() {
		a := r.assignments[instance]
		a.Revision, a.Spec, a.Member.Attempt = a.Revision+1, int32(len(r.specs)), attempt
		r.specs = append(r.specs, model.WithDefaults(spec))
	})
}

func (r *rig) withFiles(files map[string]*model.File) *model.Spec {
	spec := r.member("sleep 600")
	spec.Files = files
	return spec
}

func live(content string) *model.File { return &model.File{Content: content, OnChange: "reload"} }

func TestLiveFilesAreRewrittenBeforeTheHook(t *testing.T) {
	r := newRig(t)
	boot, same := &model.File{Content: "${secret.s}"}, live("${secret.s} ${BELAY_REVISION}")
	r.change(func() { r.secrets = map[string][]byte{"s": []byte("old")} })
	r.assign("a", r.withFiles(map[string]*model.File{
		"boot":    boot,
		"same":    same,
		"edited":  live("1"),
		"dropped": live("1"),
		"turns":   live("1"),
	}), on("v1"))
	r.start()
	pid := r.await("a", ready, "").GetPid()
	r.must(r.stop(nil))
	receive(r, r.start())

	const list = `cd "$BELAY_FILES"; grep -r '' . --exclude hosts --exclude members.json | sort`
	r.change(func() { r.secrets = map[string][]byte{"s": []byte("new")} })
	files := map[string]*model.File{
		"boot":         boot,
		"same":         same,
		"edited":       live("${secret.s} ${BELAY_REVISION} ${PORT}"),
		"turns/folder": live("2"),
	}
	r.revise("a", r.withFiles(files), hookOf("t1", list))
	diff := cmp.Diff("./boot:old\n./edited:new 8 20000\n./same:old 7\n./turns/folder:2\n",
		r.awaitHook("a", "t1").GetStdout())
	if diff != "" {
		t.Error(diff)
	}

	r.revise("a", r.withFiles(map[string]*model.File{"edited": live("${secret.other}")}), hookOf("t2", "true"))
	if failure := r.awaitHook("a", "t2").GetFailure(); !strings.Contains(failure, "did not give it the secret other") {
		t.Errorf("an attempt with stale files gave %q", failure)
	}
	r.wantAlwaysReady("a", pid)
	if log := r.log.String(); strings.Contains(log, "by hand") {
		t.Errorf("it took its own changes for hand edits:\n%s", log)
	}
}

func TestHandEditsArePutBackWithNoServer(t *testing.T) {
	r := newRig(t)
	outside := filepath.Join(r.work, "outside")
	r.must(os.Mkdir(outside, 0o755))
	r.write("outside/f", "mine")
	replace := func(with func(path string) error) func(string) error {
		return func(path string) error { return errors.Join(os.RemoveAll(path), with(path)) }
	}
	fifo := replace(func(path string) error { return syscall.Mkfifo(path, 0o600) })
	edits := map[string]func(path string) error{
		"edited":  func(path string) error { return os.WriteFile(path, []byte("TEXT"), 0o600) },
		"deleted": os.Remove,
		"opened":  func(path string) error { return os.Chmod(path, 0o644) },
		"fifo":    fifo,
		"link":    replace(func(path string) error { return os.Symlink(outside+"/f", path) }),
		"hard":    replace(func(path string) error { return os.Link(outside+"/f", path) }),
		"folder": replace(func(path string) error {
			return errors.Join(os.MkdirAll(path+"/a/b", 0o700), os.Chmod(path+"/a", 0o500))
		}),
		"in-fifo/f":   func(path string) error { return fifo(filepath.Dir(path)) },
		"in-closed/f": func(path string) error { return os.Chmod(filepath.Dir(path), 0) },
		"in-link/f": func(path string) error {
			return errors.Join(os.RemoveAll(filepath.Dir(path)), os.Symlink(outside, filepath.Dir(path)))
		},
	}
	files := map[string]*model.File{}
	for name := range edits {
		files[name] = &model.File{Content: "text"}
	}
	spec := r.withFiles(files)
	if os.Geteuid() == 0 {
		spec.User = "54321"
	}
	r.assign("a", spec, on("v1"))
	r.start()
	pid := r.await("a", ready, "").GetPid()
	r.must(r.stop(nil))
	r.refuse(connect.CodeUnavailable)
	for name, edit := range edits {
		r.must(edit(r.file(name)))
	}
	r.must(errors.Join(os.Remove(r.file("hosts")), os.WriteFile(r.file("own"), []byte("own"), 0o600)))
	r.start()
	for name := range edits {
		r.eventually(name+" is logged", func() bool {
			return strings.Contains(r.log.String(), "file="+strings.TrimSuffix(name, "/f"))
		})
		r.awaitFile(r.file(name), "text")
	}
	r.awaitFile(r.file("hosts"), "127.0.0.1 localhost\n")
	r.awaitFile(r.file("own"), "own")
	if text, _ := os.ReadFile(outside + "/f"); string(text) != "mine" {
		t.Errorf("a file outside now holds %q", text)
	}

	r.must(os.Rename(r.file(""), r.work+"/moved"))
	r.awaitFile(r.file("in-link/f"), "text")
	r.change(func() { r.refusal = nil })
	if end := r.runHook("a", "t1", `cd "$BELAY_FILES"; cat edited in-closed/f`); end.GetStdout() != "texttext" {
		t.Errorf("the member's user got %v", end)
	}
	r.wantAlwaysReady("a", pid)
}

func TestBinaryOutlivesItsAgentAndFollowsAnUpgrade(t *testing.T) {
	r := newRig(t)
	program, err := os.ReadFile(self(r))
	r.must(err)
	installed := filepath.Join(r.work, "installed")
	install := func(version string) {
		// A child that is forked while this process writes the file would keep it from being run.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		r.must(os.WriteFile(installed, append(program, version...), 0o700))
	}
	spec := r.member("sleep 600")
	if os.Geteuid() == 0 {
		spec.User = "54321"
	}
	r.assign("a", spec, on("v1"))
	for _, version := range []string{"v1", "v2"} {
		install(version)
		r.startBinary(installed)
		r.must(os.Remove(installed))
		end := r.runHook("a", version, `tail -c 2 "$BELAY_BINARY"; "$BELAY_BINARY" -test.list TestBinary`)
		if want := version + t.Name() + "\n"; end.GetStdout() != want {
			t.Errorf("got %v, want %q", end, want)
		}
		r.must(r.stop(nil))
	}
}

func TestAStandInRunsHooksButNoCommandOrProbe(t *testing.T) {
	r := newRig(t)
	spec := r.member("touch ran")
	spec.Env = map[string]string{"PATH": "/nowhere"}
	spec.StartTimeout = durationpb.New(time.Nanosecond)
	spec.Ready = commandProbe("echo >probed")
	r.assign("a", spec, on("v1"), func(a *apiv1.Assignment) { a.Member.StandIn = true })
	r.start()
	waiter := r.identify(r.await("a", notReady, "stands in").GetPid())
	r.must(r.stop(nil))
	receive(r, r.start())
	if end := r.runHook("a", "t1", `echo * "$BELAY_VOLUME"`); end.GetStdout() != "* "+r.volume("v1")+"\n" {
		t.Errorf("the command or its probe ran, or the volume is wrong: %v", end)
	}
	r.await("a", notReady, "stands in")
	r.allowStop("a")
	r.await("a", exited, "SIGTERM")
	r.wantGone(waiter)
}
