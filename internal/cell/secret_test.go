package cell_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
)

func TestSecretsInEnvOutliveAgentAndKeeperWithoutTheDisk(t *testing.T) {
	const value = "tiger-lily"
	r := newRig(t)
	spec := r.shell("sleep 600")
	spec.Env, spec.Ready = map[string]string{"A": "<${secret.a}>"}, commandProbe(`test -n "$A"`)
	r.change(func() { r.secrets = map[string][]byte{"a": []byte(value)} })
	r.assign("one", spec)
	r.start()
	pid := r.await("one", ready, "").GetPid()
	r.change(func() { r.secrets = nil })

	for _, keeperDies := range []bool{false, true} {
		r.must(r.stop(nil))
		if keeperDies {
			r.killKeeper()
		}
		receive(r, r.start())
		got := r.finish(r.exec("one", &apiv1.ExecCommand{Args: []string{"printenv", "A"}}))
		if got.stdout != "<"+value+">\n" {
			t.Errorf("with keeperDies %t, exec gave %+v", keeperDies, got)
		}
	}
	r.wantAlwaysReady("one", pid)
	r.must(r.stop(nil))
	r.must(filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(value)) {
			t.Errorf("%s has the secret", path)
		}
		return err
	}))
}

func TestInstanceWithoutItsSecretIsNotSpawned(t *testing.T) {
	r := newRig(t)
	spec := r.shell("sleep 600")
	spec.Env = map[string]string{"A": "${secret.a}"}
	r.assign("one", spec)
	r.start()
	if report := r.await("one", exited, "did not give it the secret a"); report.GetPid() != 0 {
		t.Errorf("got %v", report)
	}
}

func TestACrashHidesTheValueThatItsInstanceWasStartedWith(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*rig)
		want      string
	}{
		"one agent": {func(*rig) {}, "<${secret.a}>"},
		"a new agent": {func(r *rig) {
			r.must(r.stop(nil))
			receive(r, r.start())
		}, "<${secret.a}>"},
		"no agent at its end": {func(r *rig) {
			r.must(r.stop(nil))
			keeper := r.identify(r.keeper())
			r.write("crash", "")
			r.awaitExit(keeper)
			r.start()
		}, "belay: its last lines may show a secret that its cell no longer knows; see `belay logs`"},
		"no server at its end, and then a new agent and keeper": {func(r *rig) {
			keeper := r.identify(r.keeper())
			r.refuse(connect.CodeUnavailable)
			r.write("crash", "")
			r.awaitAbsence(filepath.Join(r.dir, "notes", "one"))
			r.must(r.stop(nil))
			r.awaitExit(keeper)
			r.change(func() { r.refusal = nil })
			r.start()
		}, "belay: its last lines may show a secret that its cell no longer knows; see `belay logs`"},
		"a new keeper": {func(r *rig) {
			r.must(r.stop(nil))
			r.killKeeper()
			receive(r, r.start())
		}, "${secret.A}"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			spec := r.shell(`echo >up; ` + until("crash") + `; echo "$A"; exit 1`)
			spec.Env = map[string]string{"A": "<${secret.a}>"}
			r.change(func() { r.secrets = map[string][]byte{"a": []byte("tiger-lily")} })
			r.assign("one", spec)
			r.start()
			r.read("up")
			r.change(func() { r.secrets = map[string][]byte{"a": []byte("snapdragon")} })
			c.meanwhile(r)
			r.write("crash", "")
			if got := r.await("one", exited, "").GetOutput(); len(got) != 1 || got[0] != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
