package control_test

import (
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/control"
)

func TestASecretIsGeneratedOnceAndForOneApp(t *testing.T) {
	inWorld(t, func(w *world) {
		queue := func(name string, secrets ...string) *model.Manifest {
			m := manifest(name, "member", 0)
			m.Spec.Stateful, m.GeneratedSecrets = &model.Stateful{Origin: "Queue"}, secrets
			return m
		}
		_, _, err := w.SetSecret(w.ctx, "mq-password", []byte("chosen"))
		w.ok(err)
		for range 2 {
			w.apply(queue("mq", "mq-password", "mq-test-password"))
		}
		given, made := w.now().Secret("mq-password"), w.now().Secret("mq-test-password")
		if string(given.Value) != "chosen" || made.GetVersion() != 1 {
			t.Errorf("the secrets are %v and %v", given, made)
		}

		w.refused(w.tryApply(queue("mq-test", "mq-test-password")), refusal.CodeConflict, "generated for another app")
		w.ok(w.RemoveSecret(w.ctx, "mq-test-password"))
		w.apply(queue("mq-test", "mq-test-password"))
	})
}

func TestARewrittenLiveFileHasNoOldSecret(t *testing.T) {
	inWorld(t, func(w *world) {
		set := func(value string, names ...string) {
			for _, name := range names {
				_, _, err := w.SetSecret(w.ctx, name, []byte(value))
				w.ok(err)
			}
		}
		apply := func(live string) {
			m := manifest("db", "member", 1)
			m.Spec.Stateful = &model.Stateful{
				Hooks: map[string]*model.Hook{"reload": {Command: &model.Command{Shell: "reload"}}},
			}
			m.Spec.Env = map[string]string{"BOTH": "${secret.both}"}
			m.Spec.Files = map[string]*model.File{
				"changes": {Content: live, OnChange: "reload"},
				"stays":   {Content: "${secret.stays}", OnChange: "reload"},
			}
			w.apply(m)
			w.hear("a")
		}
		expect := func(want map[string][]int32) {
			t.Helper()
			if diff := gocmp.Diff(want, control.OldSecrets(w.now(), w.now().App("db"))); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		}
		w.addCell("a")
		set("1", "both", "stays")
		apply("")
		set("2", "both", "stays", "added")
		apply("${secret.added} ${secret.both}")
		expect(map[string][]int32{"both": {0}, "stays": {0}})
		set("3", "added")
		expect(map[string][]int32{"added": {0}, "both": {0}, "stays": {0}})
	})
}

func TestAMissingSecretIsToBeSetEvenIfAnotherIsNear(t *testing.T) {
	inWorld(t, func(w *world) {
		_, _, err := w.SetSecret(w.ctx, "mq-password", []byte("chosen"))
		w.ok(err)
		m := manifest("web", "serve", 1)
		m.Spec.Env = map[string]string{"PASSWORD": "${secret.db-password}"}
		w.refused(w.tryApply(m), refusal.CodeNotFound,
			"did you mean mq-password? If not, run `belay secret set db-password` first")
	})
}
