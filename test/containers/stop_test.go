package containers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/cluster"
	"github.com/belay-run/belay/test/registry"
)

// worker names the signal that it gets, and only then lets its job finish.
const worker = `#!/bin/sh
sh -c 'echo begun; until [ -e /tmp/finish ]; do sleep 0.05; done; sleep 0.2; echo finished' &
for signal in TERM USR1 USR2; do trap "echo got $signal; touch /tmp/finish; wait; exit" $signal; done
wait
`

func TestAContainersWorkerGetsItsStopSignalAndFinishesItsJob(t *testing.T) {
	s := newSite(t)
	s.Up()
	image := s.shellImage(registry.Config{Cmd: []string{"/worker"}})
	image.Layers = []*registry.Layer{registry.Base(t).File("/worker", 0o755, worker)}
	plain := s.registry.Push("worker:plain", image)
	image.StopSignal = "SIGUSR1"
	particular := s.registry.Push("worker:particular", image)

	check := func(what, output, signal string) {
		if !strings.Contains(output, "finished") || !strings.Contains(output, "got "+signal) ||
			strings.Count(output, "got ") != 1 {
			t.Errorf("%s should get one %s and finish, but said:\n%s", what, signal, output)
		}
	}
	for i, c := range []struct{ image, fields, signal string }{
		{plain, "", "TERM"},
		{particular, "", "USR1"},
		{particular, "stop_signal: SIGUSR2", "USR2"},
		{plain, `command: "sh -c '/worker; true'; sleep 600"`, "TERM"},
	} {
		name := fmt.Sprint("worker-", i)
		s.ApplyText(fmt.Sprintf("name: %s\nimage: %s\nstop_timeout: 10m\n%s", name, c.image, c.fields)).Exits(0)
		s.Start("logs", "-f", name).Says("begun")
		instance := s.Settled(name, 1)[0]
		s.Run("restart", name)
		s.AwaitEvent("instance.removed", instance.ID)
		check(c.image+" "+c.fields, s.Run("logs", name).Stdout(), c.signal)
	}

	task := s.Start("task", "run", "--app", "worker-2", "--", "sh", "-c", "/worker; true").Says("begun")
	tasks := cluster.Query[[]struct{ ID string }](s.Cluster, "task", "ls")
	s.Run("task", "cancel", tasks[0].ID)
	task.Wait()
	s.Await(func() error {
		if output := s.Run("task", "logs", tasks[0].ID).Stdout(); !strings.Contains(output, "finished") {
			return fmt.Errorf("the task has said %q", output)
		}
		return nil
	})
	check("a task", s.Run("task", "logs", tasks[0].ID).Stdout(), "USR2")
}
