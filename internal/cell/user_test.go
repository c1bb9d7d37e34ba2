package cell_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

// rootRig is a rig whose default user is 54321.
func rootRig(t *testing.T) *rig {
	if os.Geteuid() != 0 {
		t.Skip("changing the user needs root")
	}
	r := newRig(t)
	r.defaultUser = "54321"
	return r
}

func TestTheDefaultUserRunsWhatNamesNone(t *testing.T) {
	r := rootRig(t)
	const show = `echo $(id -u) $(id -G)`
	withRoot := r.shell(show)
	withRoot.User = "root"
	r.assign("instance", r.shell(`touch $HOME/.cache && `+show))
	r.assign("task", r.shell(show), asTask("web"))
	r.assign("step", r.program(&model.Program{Main: sh(show)}), asTask(""))
	r.assign("vcap", r.program(&model.Program{
		Main:          shAs("absent", show),
		OptionalUsers: []string{"absent"},
	}), asTask(""))
	r.assign("root", withRoot)
	r.assign("old", r.shell(show), r.firstDefaults)
	r.assign("old-step", r.program(&model.Program{Main: sh(show)}), asTask(""), r.firstDefaults)
	member := r.shell("sleep 600")
	member.Ready = commandProbe("test $(id -u) = 54321")
	r.assign("member", member, on("v"))
	r.start()

	for _, id := range []string{"instance", "task", "step", "vcap"} {
		if output := r.await(id, exited, "").GetOutput(); len(output) != 1 || output[0] != "54321 54321" {
			t.Errorf("%s said %q", id, output)
		}
	}
	for _, id := range []string{"root", "old", "old-step"} {
		if output := r.await(id, exited, "").GetOutput(); len(output) != 1 || output[0][:2] != "0 " {
			t.Errorf("%s said %q", id, output)
		}
	}
	r.await("member", ready, "")
	hook := r.runHook("member", "1", `touch $BELAY_VOLUME/f && id -u`).GetStdout()
	beside := r.finish(r.exec("member", &apiv1.ExecCommand{Args: []string{"id", "-u"}})).stdout
	if hook != "54321\n" || beside != hook {
		t.Errorf("a hook runs as %q, and exec as %q", hook, beside)
	}
}

func TestAMemberKeepsTheOwnerOfItsVolume(t *testing.T) {
	r := rootRig(t)
	run := func(id, user, want string, edits ...func(*apiv1.Assignment)) {
		t.Helper()
		spec := r.shell(`echo >>$BELAY_VOLUME/data; id -u`)
		spec.User = user
		r.assign(id, spec, edits...)
		r.wantOutput(id, want)
		r.awaitAbsence(filepath.Join(r.dir, "instances", id))
	}
	r.start()
	run("before", "", "0", on("old"), r.firstDefaults)
	run("after", "", "0", on("old"), made)
	run("named", "54322", "54322", on("old"), made)
	run("unnamed", "", "54322", on("old"), made)
	run("first", "", "54321", on("new"))

	r.must(r.stop(nil))
	r.defaultUser = "54323"
	r.must(os.Remove(r.volume("old") + ".json"))
	r.start()
	run("second", "", "54321", on("new"), made)
	run("unlabelled", "", "54322", on("old"), made)
}

func TestACellNamesTheAppsWhoseMembersHaveStayedRoot(t *testing.T) {
	r := rootRig(t)
	r.start()
	r.assign("before", r.shell("id -u"), on("old"), r.firstDefaults)
	r.wantOutput("before", "0")
	r.awaitAbsence(filepath.Join(r.dir, "instances", "before"))
	run := func(app, user string, edits ...func(*apiv1.Assignment)) {
		spec := r.shell("sleep 600")
		spec.User = user
		spec.Ready = commandProbe("true")
		r.assign(app, spec, append(edits, func(a *apiv1.Assignment) { a.App = app })...)
		r.await(app, ready, "")
	}
	run("kept", "", on("old"), made)
	run("fresh", "", on("new"))
	run("chosen", "root", on("third"))

	r.must(r.stop(nil))
	receive(r, r.start())
	answer := receive(r, r.call(&apiv1.Call{Kind: &apiv1.Call_Vitals{Vitals: &apiv1.VitalsCall{}}}).answers)
	if apps := answer.GetVitals().GetRunners().GetRootMemberApps(); !slices.Equal(apps, []string{"kept"}) {
		t.Errorf("it names %q", apps)
	}
}

func TestAStartThatTheDefaultUserIsDeniedNamesUser(t *testing.T) {
	r := rootRig(t)
	private := r.work + "/private"
	r.must(os.Mkdir(private, 0o700))
	r.write("private/true", "#!/bin/sh\nexit 9\n")
	list := func(args ...string) *model.Command { return &model.Command{Args: args} }
	r.assign("dir", &model.Spec{Dir: private, Command: list("true")})
	r.assign("list", &model.Spec{Command: list(private + "/true")})
	r.assign("string", r.shell("private/true"))
	r.assign("path", &model.Spec{Command: list("true"), Env: map[string]string{"PATH": private + ":/usr/bin:/bin"}})
	r.start()
	for _, id := range []string{"dir", "list", "string"} {
		r.await(id, exited, "it has no `user`, so it runs as \"54321\"")
	}
	r.await("dir", exited, "may not enter "+private)
	r.await("path", exited, "exited with code 0")
}
