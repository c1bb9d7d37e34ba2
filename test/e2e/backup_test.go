package e2e

import (
	"path/filepath"
	"syscall"
	"testing"
)

func TestAClusterMovesFromSQLiteToPostgreSQLUnderLoad(t *testing.T) {
	c := empty(t)
	db, file := c.Postgres(), filepath.Join(c.Dir, "belay.backup")
	server := c.Server()
	c.Cell("a")
	c.Cell("b")
	router := c.Router("front")
	web := c.App("web", 3)
	c.Apply(web)
	load, before := router.Load(web), c.Settled("web", 3)
	events, watcher := c.Events(), c.Start("events", "-f").Says("revision.proven")

	c.Run("backup", file).Says("saved")
	server.Stop(syscall.SIGTERM)
	c.Run("restore", file, "--db", db.URL, "--key-file", c.KeyFile()).Says("Restored", "the database postgres")
	load.Next(10)
	server.StartWith("--db", db.URL)
	second := c.AnotherServer("second", "--db", db.URL)

	c.AwaitEvent("store.resumed", "")
	c.Run("uncordon", "a") // It ends once the cell has been heard.
	c.Run("uncordon", "b")
	servedBy(t, load, before...)
	undisturbed(t, c, before...)
	equal(t, "the instances", ids(c.Settled("web", 3)...), ids(before...))
	equal(t, "the events from before the move", c.Events()[:len(events)], events)
	watcher.Exits(1).Says("the store was restored")

	// A backup through the server that does not lead; and no restore while one does.
	second.Client("backup", file).Exits(0)
	c.Start("restore", file, "--db", db.URL, "--key-file", c.KeyFile(),
		"--replace").Exits(1).Says("the server at " + server.API + " is using it")

	// A handover ends only if the router confirms under the new history.
	c.Run("restart", "web")
	unroutedBeforeSignal(t, c, before...)
	load.Clean()
}
