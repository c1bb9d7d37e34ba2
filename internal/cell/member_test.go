package cell_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/model"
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

func attemptOf(id, line string) *apiv1.Attempt {
	return &apiv1.Attempt{Id: id, Command: &model.Command{Shell: line}, Timeout: durationpb.New(time.Hour)}
}

func (r *rig) ask(instance string, attempt *apiv1.Attempt) {
	r.change(func() { r.assignments[instance].Member.Attempt = attempt })
}

// ended waits until an instance's latest report has the end of an attempt.
func (r *rig) ended(instance, id string) (end *apiv1.AttemptReport) {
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

func (r *rig) attempt(instance, id, line string) *apiv1.AttemptReport {
	r.Helper()
	r.ask(instance, attemptOf(id, line))
	return r.ended(instance, id)
}

func (r *rig) file(instance, name string) string {
	return filepath.Join(r.dir, "instances", instance, "files", name)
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

func TestMemberSurroundings(t *testing.T) {
	r := newRig(t)
	peer := &apiv1.Peer{Ip: "127.0.0.7", Ports: map[string]int32{"": 20000, "dist": 20001}, Address: "web-0.web.internal:20000", DirectNames: []string{"web-0.web.internal"}}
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
	end := r.attempt("a", "t1", `echo "$BOTH"; tr -d ' \n' <"$BELAY_FILES/members.json"`)
	want := r.dir + "/volumes/v1 web-0.web.internal:20000\n" +
		`{"app":"web","instances":2,"members":[{"index":0,"address":"web-0.web.internal:20000","ip":"127.0.0.7","port":20000,"extra_ports":{"dist":20001}}]}`
	if diff := cmp.Diff(want, end.GetStdout()); diff != "" {
		t.Error(diff)
	}

	second := &apiv1.Peer{Index: 1, Ip: "127.0.0.8", ProxiedNames: map[string]int32{"web-1.example.com": 30001}}
	r.change(func() { r.rosters = []*apiv1.Roster{{App: "web", Instances: 2, Peers: []*apiv1.Peer{peer, second}}} })
	r.awaitFile(r.file("a", "hosts"), hosts+"\n"+r.ip.String()+" web-1.example.com\n")
	if text := r.attempt("a", "t2", `cat "$BELAY_FILES/members.json"`).GetStdout(); !strings.Contains(text, "127.0.0.8") {
		t.Errorf("members.json is %s", text)
	}
}
