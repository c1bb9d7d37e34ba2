package containers

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

func TestRunningOutOfMemoryIsNamed(t *testing.T) {
	s := newSite(t)
	up := s.Up()
	process := s.App("process", 1)
	boxed := cluster.App{Name: "boxed", Routes: []string{"boxed.test"}, Image: s.registry.Push("web:1", s.appImage())}
	// The one that grows is a child, whose parent would carry on without it.
	process.Command, boxed.Command = []string{"sh", "-c", process.Command[0] + "; sleep 1000"}, []string{"sh",
		"-c", "/app; sleep 1000"}
	process.MemoryLimit, boxed.MemoryLimit = "48M", "48M"
	s.Apply(process, boxed)
	up.Stop(syscall.SIGTERM)
	s.Kill(up.Keeper())
	up.Start()

	for _, app := range []cluster.App{process, boxed} {
		instance := s.Settled(app.Name, 1)[0]
		_, err := cluster.Call[steer.Answer](s.TransportTo(instance.Address), http.MethodPost, app.URL("/grow"),
			nil)
		if err == nil {
			t.Fatalf("%s has outgrown its limit", app.Name)
		}
		crash := s.crashed(app.Name, instance.ID)
		equal(t, app.Name, crash, cluster.Crash{
			Instance: instance.ID,
			Reason:   "ran out of memory, and was killed; its memory_limit is 48M",
			ExitCode: 137,
			Output:   crash.Output,
		})

		// An ordinary end is not blamed on memory.
		instance = s.Settled(app.Name, 1)[0]
		groups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", instance.PID))
		if !strings.Contains(string(groups), instance.ID) {
			t.Errorf("%s is in the cgroups %s (%v)", app.Name, groups, err)
		}
		s.Kill(instance.PID)
		equal(t, app.Name, s.crashed(app.Name, instance.ID).Reason, "was killed by SIGKILL")
	}
	up.Stop(syscall.SIGINT) // The keeper then removes its cgroups.
}

func TestALimitThatCannotBeEnforcedIsNotPlaced(t *testing.T) {
	s := newSite(t)
	s.Server()
	s.Machines = map[string]cluster.Machine{"bare": {IP: s.NewIP(), Hide: "/sys/fs/cgroup"}}
	s.Cell("bare")
	limited := s.App("limited", 1)
	limited.MemoryLimit = "64M"
	s.Run("apply", "--detach", "-f", s.Manifest(limited))
	s.waitsFor("limited", "1 cell cannot enforce a memory limit")
	s.Apply(s.App("free", 1))
}
