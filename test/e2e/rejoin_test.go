package e2e

import (
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

func TestARouterThatTheStoreHasLostJoinsAgainAndKeepsRouting(t *testing.T) {
	c := empty(t)
	server := c.Server()
	c.Cell("a")
	front := c.Router("front")
	web := c.App("web", 1)
	c.Apply(web)
	old := c.Settled("web", 1)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	routers := func() []struct{ ID, State string } { return cluster.Query[[]struct{ ID, State string }](c, "routers") }

	// The copy knows only the router's predecessor, and lacks the commits that the router has applied.
	server.Stop(syscall.SIGTERM)
	must(os.CopyFS(server.Dir+".copy", os.DirFS(server.Dir)))
	server.Start()
	front.Stop(syscall.SIGKILL)
	front.Start()
	later := web
	later.Routes = []string{"web.test", "later.test"}
	c.Apply(later)
	load, before := front.Load(web), routers()

	server.Stop(syscall.SIGTERM)
	must(os.RemoveAll(server.Dir))
	must(os.Rename(server.Dir+".copy", server.Dir))
	server.Start()
	front.Says("joins again")
	c.AwaitEvent("router.replaced", "")
	equal(t, "the routers", routers(), before)

	c.Run("restart", "web")
	front.Refuses("http://later.test/", http.StatusNotFound)
	unroutedBeforeSignal(t, c, old...)
	load.Clean()
}
