package containers

import (
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/test/cluster"
	"github.com/belay-run/belay/test/registry"
)

func TestAnImagesHealthcheckIsItsReadyCheck(t *testing.T) {
	s := newSite(t)
	up := s.Up()
	checked := func(name string, check registry.Healthcheck) cluster.App {
		image := s.appImage()
		image.Healthcheck = &check
		return cluster.App{Name: name, Routes: []string{name + ".test"}, Image: s.registry.Push(name+":1", image)}
	}
	const call = "wget -q -O /dev/null http://127.0.0.1:8080/ready"
	web := checked("web", registry.Healthcheck{
		Test:     []string{"CMD-SHELL", call + " && ! test -e /tmp/sick"},
		Interval: 100 * time.Millisecond,
		Retries:  2,
	})
	worker := cluster.App{Name: "worker", Image: web.Image, Command: []string{"sleep", "600"}}
	// No deploy waits for the interval, and the arguments are not belay's to expand.
	rare := checked("rare", registry.Healthcheck{
		Test:     []string{"CMD", "sh", "-c", `test "$0" != "$PORT"`, "${PORT}"},
		Interval: time.Hour,
	})
	off := checked("off", registry.Healthcheck{Test: []string{"NONE"}})
	own := checked("own", registry.Healthcheck{Test: []string{"CMD", "false"}})
	own.Ready.HTTP = "/ready"
	s.Apply(web, worker, rare, off, own)
	up.Get(web.URL("/"))

	s.sh("web/0", "touch /tmp/sick")
	s.AwaitInstance("web", func(i cluster.Instance) bool { return !i.Ready })
	s.Run("status", "web").Says("the image's HEALTHCHECK exited with code 1")
	s.sh("web/0", "rm /tmp/sick")
	s.Settled("web", 1)

	own.Ready.HTTP, own.StartTimeout = "", "2s"
	failure := s.Start("apply", "-f", s.Manifest(own)).Exits(1).Stderr()
	equal(t, "the manifest's start_timeout counts: "+failure, strings.Contains(failure, "was not ready within 2s"),
		true)
}
