// Package solr_test runs real Solr nodes from SolrCloud manifests. It needs solr on PATH, with Java beside it or on
// PATH too, which scripts/test installs.
package solr_test

import (
	"cmp"
	"errors"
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
	app      = "search"
	ensemble = app + "-zookeeper"
	// route stays whatever becomes of the ingress.
	route = "search.test"
	// frugal has Java spend little on a run that is short.
	frugal = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -XX:+UseTransparentHugePages " +
		"-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)

// rig is a belay cluster for one SolrCloud.
type rig struct {
	*cluster.Cluster
	t      *testing.T
	router *cluster.Daemon
}

func newRig(t *testing.T) *rig {
	t.Helper()
	if _, err := exec.LookPath("solr"); err != nil {
		t.Skip("solr is not on PATH; see scripts/test")
	}
	t.Parallel()
	r := &rig{Cluster: cluster.New(t), t: t}
	r.Patience = 5 * time.Minute // One step may boot several nodes in turn.
	r.LogOnFailure([]string{"status", app}, []string{"logs", app, "--tail", "150"}, []string{"status", ensemble})
	return r
}

// cloud is a manifest. Its texts are YAML.
type cloud struct {
	nodes, servers int
	annotations    string
	// zookeeper takes the place of the provided ensemble.
	zookeeper string
	// spec holds more lines of that.
	spec []string
}

func (c cloud) with(lines ...string) cloud {
	c.spec = slices.Concat(c.spec, lines)
	return c
}

func (c cloud) String() string {
	provided := fmt.Sprintf("provided: {replicas: %d, chroot: /made/here, zookeeperPodPolicy: {env: [{name: "+
		"JVMFLAGS, value: %q}]}}", c.servers, frugal)
	return fmt.Sprintf(`apiVersion: solr.apache.org/v1beta1
kind: SolrCloud
metadata: {name: %s, annotations: {belay.run/routes: %s, %s}}
spec:
  replicas: %d
  solrJavaMem: -Xms128m -Xmx384m
  solrGCTune: %s
  solrLogLevel: WARN
  zookeeperRef: {%s}
  %s
`, app, route, c.annotations, c.nodes, frugal, cmp.Or(c.zookeeper, provided), strings.Join(c.spec, "\n  "))
}

func (r *rig) apply(manifest fmt.Stringer, flags ...string) *cluster.Command {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "cloud.yaml")
	if err := os.WriteFile(path, []byte(manifest.String()), 0o600); err != nil {
		r.t.Fatal(err)
	}
	return r.Start(append([]string{"apply", "-f", path}, flags...)...)
}

func (r *rig) awaitStatus(name, text string) {
	r.t.Helper()
	r.Await(func() error {
		status := r.Status(name)
		if !strings.Contains(strings.Join(slices.Concat(status.Waiting, status.LastCrash.Output), "\n"), text) {
			return fmt.Errorf("the status of %s does not say %q: %+v", name, text, status)
		}
		return nil
	})
}

// endpoints gives the names of the cloud's, by kind.
func (r *rig) endpoints() map[string][]string {
	r.t.Helper()
	names := map[string][]string{}
	for _, e := range cluster.Query[[]cluster.Endpoint](r.Cluster, "endpoints", app) {
		names[e.Kind] = append(names[e.Kind], e.Name)
		slices.Sort(names[e.Kind])
	}
	return names
}

func (r *rig) awaitVolumes(want int) {
	r.t.Helper()
	r.Await(func() error {
		if volumes := cluster.Query[[]cluster.Volume](r.Cluster, "volume", "ls"); len(volumes) != want {
			return fmt.Errorf("want %d volumes, and there are %+v", want, volumes)
		}
		return nil
	})
}

func (r *rig) awaitNoProcess() {
	r.t.Helper()
	r.Await(func() error {
		if len(r.MemberProcesses()) > 0 {
			return errors.New("a member's process is left")
		}
		return nil
	})
}

func ids(members []cluster.Instance) (all []string) {
	for _, member := range members {
		all = append(all, member.ID)
	}
	return all
}

func equal[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
