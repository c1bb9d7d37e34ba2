package cell_test

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

func (r *rig) volume(id string) string { return filepath.Join(r.dir, "volumes", id) }

func made(a *apiv1.Assignment) { a.Member.VolumeMade = true }

func (r *rig) awaitAbsence(path string) {
	r.Helper()
	r.eventually(path+" has gone", func() bool {
		_, err := os.Lstat(path)
		return os.IsNotExist(err)
	})
}

// awaitVolumes does something, and waits for a list of just these volumes to come after it.
func (r *rig) awaitVolumes(after func(), want ...string) {
	r.Helper()
	var before int
	r.change(func() {
		before = len(r.requests)
		after()
	})
	r.eventually("the volumes are "+strings.Join(want, ", "), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return slices.ContainsFunc(r.requests[before:], func(q *apiv1.ReportCellRequest) bool {
			return q.GetVolumes() != nil &&
				slices.EqualFunc(q.GetVolumes().GetVolumes(), want, func(v *apiv1.VolumeReport, id string) bool {
					return v.GetId() == id && v.GetApp() == "web" && v.GetIndex() == 0
				})
		})
	})
}

func (r *rig) wantOutput(id string, want ...string) {
	r.Helper()
	if diff := cmp.Diff(want, r.await(id, exited, "code 0").GetOutput()); diff != "" {
		r.Error(id, diff)
	}
}

func TestVolumeOutlivesItsMembersUntilItIsUnwanted(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.shell(`cd "$BELAY_VOLUME"; mkdir d; echo data >d/f; chmod 500 d`), on("v1"))
	r.start()
	r.await("a", exited, "code 0")
	r.change(func() {
		listed := slices.IndexFunc(r.requests, func(q *apiv1.ReportCellRequest) bool {
			return len(q.GetVolumes().GetVolumes()) == 1
		})
		reported := slices.IndexFunc(r.requests, func(q *apiv1.ReportCellRequest) bool {
			return len(q.GetInstances()) > 0
		})
		if listed < 0 || listed > reported {
			t.Errorf("the volume was not listed before its member was reported: %v", r.requests)
		}
		delete(r.assignments, "a")
	})
	r.must(r.stop(nil))
	r.awaitVolumes(func() { r.start() }, "v1")
	r.assign("b", r.member("sleep 600"), on("v1"), made)
	r.await("b", ready, "")

	// The removal of another shows that this one's turn has come and gone.
	r.assign("c", r.shell("true"), on("v2"))
	r.await("c", exited, "code 0")
	r.awaitVolumes(func() { r.unwanted = []string{"v1", "v2", "..", "never-made"} }, "v1")
	if end := r.runHook("b", "t1", `cat "$BELAY_VOLUME/d/f"`); end.GetStdout() != "data\n" {
		t.Errorf("got %v", end)
	}
	r.awaitVolumes(func() { r.unwanted, r.assignments["b"].Released = nil, true })
	r.eventually("nothing is left", func() bool {
		left, err := os.ReadDir(r.volume(""))
		return err == nil && len(left) == 0
	})
}

func TestAnOrderToRemoveThatTheStoreLostIsDropped(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.member(`echo data >"$BELAY_VOLUME/f"; `+until("quit")), on("v1"))
	r.start()
	r.await("a", ready, "")
	r.awaitVolumes(func() { r.unwanted = []string{"v1"} }, "v1")
	r.change(func() { r.unwanted, r.history = nil, "second" })
	r.runHook("a", "t1", "true")
	r.write("quit", "")
	r.await("a", exited, "code 0")
	r.assign("b", r.shell(`cat "$BELAY_VOLUME/f"`), on("v1"), made)
	r.wantOutput("b", "data")
}

func TestMissingVolumeIsNotMadeAnew(t *testing.T) {
	r := newRig(t)
	r.assign("first", r.shell("true"), on("v1"))
	r.assign("unheard-of", r.shell("true"), on("v2"), made)
	r.start()
	r.await("first", exited, "code 0")
	r.must(os.Remove(r.volume("v1")))
	r.assign("lost", r.shell("true"), on("v1"))
	for id, volume := range map[string]string{"unheard-of": "v2", "lost": "v1"} {
		report := r.await(id, exited,
			"has gone from "+r.volume(volume)+
				"; put it back, or start afresh with `belay drain c1 --discard-volume web/0`")
		if _, err := os.Stat(r.volume(volume)); report.GetPid() != 0 || err == nil {
			t.Errorf("it was spawned, or its volume was made: %v", report)
		}
	}
	r.must(errors.Join(os.Mkdir(r.volume("v2"), 0o700), os.WriteFile(r.volume("v2/f"), []byte("restored"), 0o600)))
	r.assign("restored", r.shell(`cat "$BELAY_VOLUME/f"`), on("v2"), made)
	r.wantOutput("restored", "restored")
}

func TestRemovalThatWasCutShortIsFinished(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.shell(`touch "$BELAY_VOLUME/half"`), on("v1"))
	r.start()
	r.await("a", exited, "code 0")
	r.must(r.stop(nil))
	r.must(os.Rename(r.volume("v1.json"), r.volume("v1.removing")))
	r.assign("b", r.shell("true"), on("v1"), made)
	r.awaitVolumes(func() { r.start() })
	r.await("b", exited, "its volume has gone")
	r.awaitAbsence(r.volume("v1"))
	r.awaitAbsence(r.volume("v1.removing"))
}

func TestVolumeNeverHasTwoInstances(t *testing.T) {
	r := newRig(t)
	r.assign("a", r.member("sleep 600"), on("v1"))
	r.start()
	r.await("a", ready, "")
	refuses := func(id string) {
		t.Helper()
		r.assign(id, r.shell("true"), on("v1"), made)
		if report := r.await(id, exited, "instance a may still have its volume v1"); report.GetPid() != 0 {
			t.Errorf("got %v", report)
		}
	}
	refuses("beside")
	r.must(r.stop(nil))
	r.start()
	refuses("beside-adopted")
	r.must(r.stop(nil))
	r.must(os.Remove(filepath.Join(r.dir, "notes", "a")))
	r.start()
	refuses("beside-unnoted")
	r.must(r.stop(nil))
	r.start()
	refuses("beside-still-unnoted")
	failure := r.runHook("a", "t1", "true").GetFailure()
	if !strings.Contains(failure, "lost the member's saved state") {
		t.Errorf("got %q", failure)
	}
	r.allowStop("a")
	r.await("a", exited, "")
	r.assign("after", r.shell("echo ran"), on("v1"), made)
	r.wantOutput("after", "ran")
}

func TestVolumeFollowsItsUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("changing the user needs root")
	}
	r := newRig(t)
	id := "test-" + rand.Text()
	outside := "/var/lib/belay-volumes/" + id
	t.Cleanup(func() { _ = os.RemoveAll(outside) })
	r.write("foreign", "")
	run := func(user, line string, want ...string) {
		t.Helper()
		instance := id + "-" + user
		r.assign(instance, &model.Spec{
			User:    user,
			Command: &model.Command{Shell: `cd "$BELAY_VOLUME" && ` + line},
		}, on(id))
		r.wantOutput(instance, want...)
		r.awaitAbsence(filepath.Join(r.dir, "instances", instance))
	}
	r.start()
	run("54321", `umask 77; d=$(printf 'd\377'); mkdir $d; echo one >$d/f; ln -s `+r.work+`/foreign link; ln -s `+
		r.work+` folder; pwd`, r.volume(id))
	run("54322", `echo two >>"$(echo d*)/f"; cat d*/f`, "one", "two")
	if info, err := os.Stat(r.work + "/foreign"); err != nil || info.Sys().(*syscall.Stat_t).Uid != 0 {
		t.Errorf("a file outside the volume was given away: %v", err)
	}

	r.must(os.Chmod(r.work+"/..", 0o700))
	var inner, outer syscall.Stat_t
	r.must(errors.Join(syscall.Stat(r.dir, &inner), syscall.Stat("/var/lib", &outer)))
	if inner.Dev != outer.Dev {
		r.assign(id, &model.Spec{User: "54323", Command: &model.Command{Shell: "true"}}, on(id))
		r.await(id, exited, "run chmod o+x on that folder, or move the volume to "+outside)
		r.must(exec.Command("mv", r.volume(id), outside).Run())
	}
	run("54323", "pwd; cat d*/f", outside, "one", "two")
	run("0", "pwd; stat -c %u d*/f", outside, "0")
	r.awaitVolumes(func() { r.unwanted = []string{id} })
	r.awaitAbsence(outside)
}
