package rabbitmq_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/kube"
	"github.com/belay-run/belay/internal/kinds/rabbitmq"
	"github.com/belay-run/belay/internal/manifest"
)

var update = flag.Bool("update", false, "rewrite the expected results in testdata")

func compile(t *testing.T, text string) *model.Manifest {
	t.Helper()
	bundle, err := manifest.Load([]string{"-"},
		strings.NewReader("apiVersion: rabbitmq.com/v1beta1\nkind: RabbitmqCluster\n"+text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return bundle.Apps[0]
}

func TestCompiledSpecsStayTheSame(t *testing.T) {
	const file = "testdata/compiled.txtar"
	archive, err := txtar.ParseFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(archive.Files); i += 2 {
		input, want := archive.Files[i], &archive.Files[i+1]
		m := compile(t, string(input.Data))
		got := fmt.Sprintf("%s# generated: %s\n", manifest.Format(m), m.GeneratedSecrets)
		if *update {
			want.Data = []byte(got)
		}
		if diff := cmp.Diff(string(want.Data), got); diff != "" {
			t.Errorf("%s compiles to another spec, which would restart the clusters that run it:\n%s", input.Name, diff)
		}
	}
	if *update {
		if err := os.WriteFile(file, txtar.Format(archive), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWhatRestartsNodes(t *testing.T) {
	const name = "metadata: {name: mq}\n"
	before := compile(t, name).Spec
	for text, want := range map[string]bool{
		name + "spec: {replicas: 5}":                                            false,
		name + "spec: {rabbitmq: {additionalPlugins: [rabbitmq_mqtt]}}":         false,
		name + "spec: {skipPostDeploySteps: true}":                              false,
		name + "spec: {autoEnableAllFeatureFlags: true}":                        false,
		name + "spec: {persistence: {storage: 1Ti}}":                            false,
		"metadata: {name: mq, labels: {rabbitmq.com/pauseReconciliation: yes}}": false,
		name + "spec: {rabbitmq: {additionalConfig: heartbeat = 5}}":            true,
		name + "spec: {rabbitmq: {advancedConfig: '[].'}}":                      true,
		name + "spec: {rabbitmq: {envConfig: A=b}}":                             true,
		name + "spec: {rabbitmq: {erlangInetConfig: '{cache_size, 0}.'}}":       true,
		name + "spec: {resources: {limits: {memory: 1Gi}}}":                     true,
		name + "spec: {tls: {secretName: cert}}":                                true,
	} {
		if got := model.NeedsRestart(before, compile(t, text).Spec); got != want {
			t.Errorf("a restart is %t for %s", got, text)
		}
	}
}

func TestConditionsFollowTheStatus(t *testing.T) {
	plain := compile(t, "metadata: {name: mq}").Spec
	const resources = "{requests: {memory: 1Gi}, limits: {memory: 2Gi}}"
	uneven := compile(t, "metadata: {name: mq}\nspec: {resources: "+resources+"}").Spec
	hidden := &model.Spec{Stateful: &model.Stateful{Source: "spec: (hidden 1)\n"}}
	for want, state := range map[string]kube.Status{
		"True AllPodsAreReady, True AtLeastOneEndpointAvailable, True NoWarnings, True Success": {
			Spec: plain, Wanted: 3, Ready: 3, Done: true,
		},
		"False NotAllPodsReady, True AtLeastOneEndpointAvailable, False MemoryRequestAndLimitDifferent, False Error": {
			Spec: uneven, Wanted: 3, Ready: 2, Failing: true,
		},
		"False NotAllPodsReady, False NoEndpointsAvailable, Unknown SettingsHidden, Unknown Reconciling": {
			Spec: hidden, Wanted: 3,
		},
		"False ScaledToZero, False NoEndpointsAvailable, False ReconciliationPaused, True Success": {
			Spec: plain, Paused: true, Done: true,
		},
	} {
		var got []string
		for _, c := range rabbitmq.Kind.Conditions(state) {
			got = append(got, c.Status+" "+c.Reason)
		}
		if got := strings.Join(got, ", "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
