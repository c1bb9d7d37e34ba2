// Package rabbitmq_test runs real RabbitMQ nodes from RabbitmqCluster manifests. It needs rabbitmq-server on PATH,
// which scripts/test installs.
package rabbitmq_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/test/cluster"
)

func TestMain(m *testing.M) { os.Exit(cluster.MainInNamespaces(m)) }

const (
	app = "mq"
	// patience is longer than the cluster's own, since one step may boot several Erlang VMs in turn.
	patience = 10 * time.Minute
	// smallDisk keeps a nearly full disk from blocking publishers.
	smallDisk = "disk_free_limit.absolute = 50MB"
)

// rig is a belay cluster for one RabbitmqCluster.
type rig struct {
	*cluster.Cluster
	t *testing.T
}

func newRig(t *testing.T) *rig {
	t.Helper()
	if _, err := exec.LookPath("rabbitmq-server"); err != nil {
		t.Skip("rabbitmq-server is not on PATH; see scripts/test")
	}
	t.Parallel()
	r := &rig{cluster.New(t), t}
	r.Patience = patience
	r.LogOnFailure([]string{"status", app}, []string{"logs", app, "--tail", "150"})
	return r
}

// apply begins to apply a RabbitmqCluster, given from its metadata on.
func (r *rig) apply(manifest string, flags ...string) *cluster.Command {
	r.t.Helper()
	return r.Start(append([]string{"apply", "-f", r.write(manifest)}, flags...)...)
}

func (r *rig) write(manifest string) string {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "mq.yaml")
	err := os.WriteFile(path, []byte("apiVersion: rabbitmq.com/v1beta1\nkind: RabbitmqCluster\n"+manifest), 0o600)
	if err != nil {
		r.t.Fatal(err)
	}
	return path
}

// settings is a small manifest. Its fields are YAML, but for config, which is a line of rabbitmq.conf.
type settings struct {
	replicas                     int
	annotations, config, plugins string
}

func (s settings) String() string {
	return fmt.Sprintf("metadata: {name: %s, annotations: {%s}}\nspec: {replicas: %d, rabbitmq: {additionalConfig: "+
		"%q, additionalPlugins: [%s]}}\n",
		app, s.annotations, s.replicas, smallDisk+"\n"+s.config, s.plugins)
}

// tool runs one of RabbitMQ's own on a member, and returns what it printed.
func (r *rig) tool(index int, args ...string) string {
	r.t.Helper()
	return r.Run(append([]string{"exec", fmt.Sprintf("%s/%d", app, index), "--"}, args...)...).Stdout()
}

// credentials is the generated user, as a URL has it.
func (r *rig) credentials() string {
	r.t.Helper()
	get := func(name string) string { return strings.TrimSpace(r.Run("secret", "get", app+"-"+name).Stdout()) }
	return get("username") + ":" + get("password")
}

// wantConditions checks the statuses of AllReplicasReady, ClusterAvailable, NoWarnings and ReconcileSuccess.
func (r *rig) wantConditions(want string) {
	r.t.Helper()
	status := cluster.Query[struct{ Conditions []struct{ Status string } }](r.Cluster, "status", app)
	var got []string
	for _, condition := range status.Conditions {
		got = append(got, condition.Status)
	}
	if strings.Join(got, " ") != want {
		r.t.Errorf("the conditions are %s, want %s", got, want)
	}
}

func ids(members []cluster.Instance) (all []string) {
	for _, member := range members {
		all = append(all, member.ID)
	}
	return all
}

// wantListeners checks that the members' processes listen on their main ports and these extra ones, and nowhere else.
func (r *rig) wantListeners(members []cluster.Instance, ports ...string) {
	r.t.Helper()
	var want []string
	for _, member := range members {
		want = append(want, member.Address)
		ip, _, _ := strings.Cut(member.Address, ":")
		for _, port := range ports {
			want = append(want, fmt.Sprintf("%s:%d", ip, member.ExtraPorts[port]))
		}
	}
	slices.Sort(want)
	if got := cluster.Listeners(r.MemberProcesses()); !slices.Equal(got, want) {
		r.t.Errorf("the members listen on %s, want %s", got, want)
	}
}
