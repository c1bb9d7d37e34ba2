// Package rabbitmq_test runs real RabbitMQ nodes from RabbitmqCluster manifests. It needs rabbitmq-server on PATH,
// which scripts/rabbitmq installs.
package rabbitmq_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/test/cluster"
)

func TestMain(m *testing.M) { os.Exit(cluster.Main(m)) }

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
		t.Skip("rabbitmq-server is not on PATH; see scripts/rabbitmq")
	}
	t.Parallel()
	r := &rig{cluster.New(t), t}
	t.Cleanup(func() {
		if t.Failed() {
			for _, args := range [][]string{{"status", app}, {"logs", app, "--tail", "150"}} {
				command := r.Start(args...)
				command.Wait()
				t.Log(command)
			}
		}
	})
	return r
}

// await tries a check until it passes.
func (r *rig) await(check func() error) {
	r.t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			r.t.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// exits waits for a command to end with a code.
func (r *rig) exits(code int, command *cluster.Command) *cluster.Command {
	r.t.Helper()
	r.await(func() error {
		if command.Running() {
			return fmt.Errorf("still running: %s", command)
		}
		return nil
	})
	return command.Exits(code)
}

func (r *rig) run(args ...string) *cluster.Command {
	r.t.Helper()
	return r.exits(0, r.Start(args...))
}

// apply begins to apply a RabbitmqCluster, given from its metadata on.
func (r *rig) apply(manifest string, flags ...string) *cluster.Command {
	r.t.Helper()
	return r.Start(append([]string{"apply", "-f", r.write(manifest)}, flags...)...)
}

func (r *rig) write(manifest string) string {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "mq.yaml")
	if err := os.WriteFile(path, []byte("apiVersion: rabbitmq.com/v1beta1\nkind: RabbitmqCluster\n"+manifest), 0o600); err != nil {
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
	return fmt.Sprintf("metadata: {name: %s, annotations: {%s}}\nspec: {replicas: %d, rabbitmq: {additionalConfig: %q, additionalPlugins: [%s]}}\n",
		app, s.annotations, s.replicas, smallDisk+"\n"+s.config, s.plugins)
}

// tool runs one of RabbitMQ's own on a member, and returns what it printed.
func (r *rig) tool(index int, args ...string) string {
	r.t.Helper()
	return r.run(append([]string{"exec", fmt.Sprintf("%s/%d", app, index), "--"}, args...)...).Stdout()
}

// credentials is the generated user, as a URL has it.
func (r *rig) credentials() string {
	r.t.Helper()
	get := func(name string) string { return strings.TrimSpace(r.run("secret", "get", app+"-"+name).Stdout()) }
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

// processes lists the PIDs of all that has the environment of one of this cluster's members.
func (r *rig) processes() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		environment, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		if err == nil && bytes.Contains(environment, []byte("BELAY_VOLUME="+r.Dir+"/")) {
			pids = append(pids, pid)
		}
	}
	return pids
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
	if got := listeners(r.processes()); !slices.Equal(got, want) {
		r.t.Errorf("the members listen on %s, want %s", got, want)
	}
}

// listeners lists the TCP addresses that some processes listen on, sorted. One of IPv6 stays as the kernel writes it.
func listeners(pids []int) (addresses []string) {
	sockets := map[string]bool{}
	for _, pid := range pids {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, file := range files {
			target, _ := os.Readlink(file)
			sockets[target] = true
		}
	}
	for _, file := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, _ := os.ReadFile(file)
		for line := range strings.Lines(string(table)) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			fields := strings.Fields(line)
			if fields[state] != listening || !sockets["socket:["+fields[inode]+"]"] {
				continue
			}
			address := fields[local]
			var a, b, c, d, port int
			if _, err := fmt.Sscanf(address, "%2X%2X%2X%2X:%X", &d, &c, &b, &a, &port); err == nil {
				address = fmt.Sprintf("%d.%d.%d.%d:%d", a, b, c, d, port)
			}
			addresses = append(addresses, address)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
