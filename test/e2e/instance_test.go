package e2e

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

func describe(t *testing.T, router *cluster.Daemon, app cluster.App) steer.Self {
	t.Helper()
	self, err := cluster.Call[steer.Self](router.Transport(), http.MethodGet, app.URL("/self"), nil)
	if err != nil {
		t.Fatal(err)
	}
	return self
}

func TestAnInstanceGetsItsFolderEnvironmentPortsAndFiles(t *testing.T) {
	c, up := oneMachine(t)
	web := c.App("web", 1).With("ADMIN", "${BELAY_IP}:${PORT_ADMIN_UI}")
	web.Dir, web.ExtraPorts = c.Dir, []string{"admin-ui"}
	web.Files = map[string]cluster.File{"conf/app.conf": {Content: "listen ${PORT}\nkeep $${PORT} and $HOME\n"}}
	c.Apply(web)
	instance := c.Settled("web", 1)[0]
	_, port, _ := net.SplitHostPort(instance.Address)
	adminPort := strconv.Itoa(instance.ExtraPorts["admin-ui"])

	self := describe(t, up, web)
	files := self.Env["BELAY_FILES"]
	equal(t, "the folder", self.Dir, c.Dir)
	equal(t, "the files", self.Files, map[string]string{
		"conf/app.conf": "listen " + port + "\nkeep ${PORT} and $HOME\n",
	})
	maps.DeleteFunc(self.Env, func(name, _ string) bool {
		return slices.Contains([]string{"PATH", "HOME", "LANG", "TZ"}, name)
	})
	equal(t, "the environment", self.Env, map[string]string{
		steer.Dir: c.Dir, "ADMIN": up.IP + ":" + adminPort, "PORT": port, "PORT_ADMIN_UI": adminPort,
		"BELAY_IP": up.IP, "BELAY_APP": "web", "BELAY_INDEX": "0", "BELAY_INSTANCE": instance.ID,
		"BELAY_REVISION": "1", "BELAY_CELL": "up", "BELAY_FILES": files,
	})
	answer, err := cluster.Call[steer.Answer](&http.Transport{DisableKeepAlives: true}, http.MethodGet,
		"http://"+self.Env["ADMIN"], nil)
	if err != nil || answer.Instance != instance.ID {
		t.Errorf("the extra port is answered by %q, with the error %v", answer.Instance, err)
	}

	c.Run("delete", "web")
	c.Await(func() error {
		if _, err := os.Stat(files); err == nil {
			return fmt.Errorf("%s outlives its instance", files)
		}
		return nil
	})
}

func TestAnInstanceRunsAsItsUser(t *testing.T) {
	c := empty(t)
	if os.Getuid() != 0 {
		const reason = "only a cell that runs as root can change user"
		if os.Getenv("CI") == "true" {
			t.Fatal(reason + ", and CI must not skip this")
		}
		t.Skip(reason)
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		t.Fatal(err)
	}
	up := c.Up()
	web := c.App("web", 1)
	web.User, web.Files = "nobody", map[string]cluster.File{"key": {Content: "private"}}
	c.Apply(web)

	self := describe(t, up, web)
	equal(t, "the user", strconv.Itoa(self.UID), nobody.Uid)
	equal(t, "the files that it can read", self.Files, map[string]string{"key": "private"})
	equal(t, "the user of exec",
		strings.TrimSpace(c.Run("exec", "web", "--", "sh", "-c", "touch scratch && id -u").Stdout()), nobody.Uid)
}

func TestNoChildOutlivesItsInstance(t *testing.T) {
	c, _ := oneMachine(t)
	web := c.App("web", 2).With(steer.Children, "yes")
	web.StopTimeout = "1s"
	c.Apply(web)
	instances := c.Settled("web", 2)
	living := func(instance cluster.Instance) int {
		return len(c.Journal().Of(instance.ID, journal.Child).Where(func(e journal.Entry) bool {
			return cluster.Alive(e.PID)
		}))
	}
	equal(t, "children at first", []int{living(instances[0]), living(instances[1])},
		[]int{steer.ChildCount, steer.ChildCount})

	c.Kill(instances[0].PID)
	c.AwaitEvent("instance.removed", instances[0].ID)
	equal(t, "children after the first has crashed",
		[]int{living(instances[0]), living(instances[1])}, []int{0, steer.ChildCount})

	instances = c.Settled("web", 2)
	c.Run("delete", "web")
	equal(t, "children after a delete", []int{living(instances[0]), living(instances[1])}, []int{0, 0})
}

func TestPlacementFollowsTagsZonesAndMemory(t *testing.T) {
	c := empty(t)
	c.Server()
	c.Cell("east1", "--zone", "east", "--memory", "1G", "--tag", "ssd")
	c.Cell("east2", "--zone", "east", "--memory", "1G")
	c.Cell("west", "--zone", "west", "--memory", "1G")

	c.Apply(c.App("spread", 4))
	equal(t, "an app over two zones", perCell(c.PS("spread")), map[string]int{"east1": 1, "east2": 1, "west": 2})

	tagged := c.App("tagged", 2)
	tagged.Tags, tagged.Memory = []string{"ssd"}, "400M"
	c.Apply(tagged)
	equal(t, "an app with a tag", perCell(c.PS("tagged")), map[string]int{"east1": 2})
	equal(t, "the memory reserved", c.Cells()["east1"].MemoryReserved, 800<<20)

	big := c.App("big", 3)
	big.Memory = "600M"
	apply := c.Start("apply", "-f", c.Manifest(big)).Says("3 cells have less than 600M of memory free")
	equal(t, "an app that does not all fit", perCell(c.PS("big")), map[string]int{"east2": 1, "west": 1, "": 1})
	c.Run("scale", "tagged", "1")
	apply.Exits(0)
	equal(t, "the same once there is room", perCell(c.PS("big")), map[string]int{"east1": 1, "east2": 1, "west": 1})

	tagged.Name, tagged.Routes, tagged.Tags = "picky", nil, []string{"gpu"}
	c.Start("apply", "-f", c.Manifest(tagged)).Says("3 cells lack the tag gpu")
}
