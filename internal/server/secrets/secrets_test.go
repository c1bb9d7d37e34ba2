package secrets_test

import (
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/clustertest"
	"github.com/belay-run/belay/internal/server/secrets"
)

func TestASecretIsGeneratedOnceAndForOneApp(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		queue := func(name string, secrets ...string) *model.Manifest {
			m := clustertest.Manifest(name, "member", 0)
			m.Spec.Stateful, m.GeneratedSecrets = &model.Stateful{Origin: "Queue"}, secrets
			return m
		}
		_, _, err := secrets.Set(w.Ctx, w.Writer, "mq-password", []byte("chosen"))
		w.OK(err)
		for range 2 {
			w.MustApply(queue("mq", "mq-password", "mq-test-password"))
		}
		given, made := w.Snapshot().Secret("mq-password"), w.Snapshot().Secret("mq-test-password")
		if string(given.Value) != "chosen" || made.GetVersion() != 1 {
			t.Errorf("the secrets are %v and %v", given, made)
		}

		w.Refused(w.TryApply(queue("mq-test", "mq-test-password")), refusal.CodeConflict, "generated for another app")
		w.OK(secrets.Remove(w.Ctx, w.Writer, "mq-test-password"))
		w.MustApply(queue("mq-test", "mq-test-password"))
	})
}

func TestARewrittenLiveFileHasNoOldSecret(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		set := func(value string, names ...string) {
			for _, name := range names {
				_, _, err := secrets.Set(w.Ctx, w.Writer, name, []byte(value))
				w.OK(err)
			}
		}
		apply := func(live string) {
			m := clustertest.Manifest("db", "member", 1)
			m.Spec.Stateful = &model.Stateful{
				Hooks: map[string]*model.Hook{"reload": {Command: &model.Command{Shell: "reload"}}},
			}
			m.Spec.Env = map[string]string{"BOTH": "${secret.both}"}
			m.Spec.Files = map[string]*model.File{
				"changes": {Content: live, OnChange: "reload"},
				"stays":   {Content: "${secret.stays}", OnChange: "reload"},
			}
			w.MustApply(m)
			w.Settle("a")
		}
		expect := func(want map[string][]int32) {
			t.Helper()
			if diff := gocmp.Diff(want, secrets.Stale(w.Snapshot(), w.Snapshot().App("db"))); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		}
		w.AddCell("a")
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
	clustertest.Run(t, func(w *clustertest.World) {
		_, _, err := secrets.Set(w.Ctx, w.Writer, "mq-password", []byte("chosen"))
		w.OK(err)
		m := clustertest.Manifest("web", "serve", 1)
		m.Spec.Env = map[string]string{"PASSWORD": "${secret.db-password}"}
		w.Refused(w.TryApply(m), refusal.CodeNotFound,
			"did you mean mq-password? If not, run `belay secret set db-password` first")
	})
}
