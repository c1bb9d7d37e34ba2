// Package containers tests apps that run from images, with a real containerd, runc, CNI plugins and registry.
package containers

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
	"github.com/belay-run/belay/test/registry"
)

func TestMain(m *testing.M) { os.Exit(cluster.MainInNamespaces(m)) }

// site is a cluster with a containerd and a registry, in which no daemon runs yet.
type site struct {
	*cluster.Cluster
	t          *testing.T
	containerd *cluster.Containerd
	registry   *registry.Registry
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	s := &site{Cluster: cluster.New(t), t: t}
	s.containerd, s.registry = s.Containerd(), registry.New(t)
	return s
}

// appImage runs the test app, which finds its journal and its switches in /tmp.
func (s *site) appImage(env ...string) registry.Image {
	return registry.Image{
		Config: registry.Config{Cmd: []string{"/app"}, Env: append(env, steer.Dir+"=/tmp")},
		Layers: []*registry.Layer{
			registry.Base(s.t).File("/tmp/journal", 0o666, "").Program("/app", cluster.Program("app")),
		},
	}
}

func (s *site) shellImage(config registry.Config) registry.Image {
	return registry.Image{Config: config, Layers: []*registry.Layer{registry.Base(s.t)}}
}

// sh runs a line beside an instance, and returns what it printed.
func (s *site) sh(slot, line string) string {
	s.t.Helper()
	return strings.TrimSpace(s.Run("exec", slot, "--", "sh", "-c", line).Stdout())
}

func (s *site) self(router *cluster.Daemon, host string) steer.Self {
	s.t.Helper()
	self, err := cluster.Call[steer.Self](router.Transport(), http.MethodGet, "http://"+host+"/self", nil)
	if err != nil {
		s.t.Fatal(err)
	}
	return self
}

// holds waits until containerd has so many containers or images.
func (s *site) holds(kind string, n int) {
	s.t.Helper()
	s.Await(func() error {
		if all := s.containerd.List(kind); len(all) != n {
			return fmt.Errorf("containerd has the %s %v, not %d", kind, all, n)
		}
		return nil
	})
}

// pidOf finds the shell in one of the site's containers whose line has a text.
func (s *site) pidOf(text string) int {
	s.t.Helper()
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		args, _ := os.ReadFile(path)
		mounts, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "mountinfo"))
		if strings.HasPrefix(string(args), "sh\x00-c\x00"+text) && strings.Contains(string(mounts), s.Dir) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			return pid
		}
	}
	s.t.Fatalf("no container runs %q", text)
	return 0
}

func (s *site) waitsFor(app, text string) {
	s.t.Helper()
	s.Await(func() error {
		waiting := s.Status(app).Waiting
		if !slices.ContainsFunc(waiting, func(line string) bool { return strings.Contains(line, text) }) {
			return fmt.Errorf("%s waits for %q, not %q", app, waiting, text)
		}
		return nil
	})
}

func (s *site) crashed(app, instance string) cluster.Crash {
	s.t.Helper()
	var crash cluster.Crash
	s.Await(func() error {
		crash = s.Status(app).LastCrash
		if crash.Instance != instance {
			return fmt.Errorf("the last crash of %s is %+v", app, crash)
		}
		return nil
	})
	return crash
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
