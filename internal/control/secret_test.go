package control_test

import (
	"testing"

	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/model"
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
		if given, made := w.now().Secret("mq-password"), w.now().Secret("mq-test-password"); string(given.Value) != "chosen" || made.GetVersion() != 1 {
			t.Errorf("the secrets are %v and %v", given, made)
		}

		w.refused(w.tryApply(queue("mq-test", "mq-test-password")), control.Conflict, "generated for another app")
		w.ok(w.RemoveSecret(w.ctx, "mq-test-password"))
		w.apply(queue("mq-test", "mq-test-password"))
	})
}
