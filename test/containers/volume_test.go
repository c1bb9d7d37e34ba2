package containers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/cluster"
	"github.com/belay-run/belay/test/registry"
)

// declaring is an image that sleeps, and has these VOLUMEs.
func (s *site) declaring(build string, volumes ...string) registry.Image {
	image := s.shellImage(registry.Config{
		Cmd:     []string{"sleep", "1000"},
		Env:     []string{"BUILD=" + build},
		Volumes: map[string]struct{}{},
	})
	for _, volume := range volumes {
		image.Volumes[volume] = struct{}{}
	}
	return image
}

func (s *site) plan(text string, flags ...string) *cluster.Command {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "plan.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return s.Start(append([]string{"plan", "-f", path}, flags...)...)
}

// refuses checks that both plan and apply do.
func (s *site) refuses(text string, words ...string) {
	s.t.Helper()
	s.plan(text).Exits(1).Says(words...)
	s.ApplyText(text, "--detach").Exits(1).Says(words...)
}

func manifestOf(kind, image string, more ...string) string {
	return fmt.Sprintf("kind: %s\nname: db\nimage: %s\n%s\n", kind, image, strings.Join(more, "\n"))
}

func TestAnAppWhoseImageHasAVolumeIsRefused(t *testing.T) {
	s := newSite(t)
	s.Server()
	image := s.registry.Push("db:1", s.declaring("first", "/data/"))
	foreign, amd64, arm64 := s.declaring("", "/foreign"), s.declaring(""), s.declaring("", "/data")
	foreign.Architecture, amd64.Architecture, arm64.Architecture = "s390x", "amd64", "arm64"
	index := s.registry.PushIndex("several:1", foreign, amd64, arm64)
	for _, name := range []string{image, s.registry.Pinned("db:1"), index} {
		s.refuses(manifestOf("App", name), "db: ", "`kind: StatefulApp`", "`scratch: [/data]`")
		s.plan(manifestOf("App", name, "scratch: [/data/]")).Exits(0)
	}
	s.refuses(manifestOf("App", image, "instances: 0", "jobs: {dump: {schedule: '@daily', command: [dump]}}"),
		"`scratch: [/data]`")
	equal(t, "the apps that were stored", len(cluster.Query[[]any](s.Cluster, "apps")), 0)

	// An outage lets through only what loses no more than the app does.
	s.ApplyText(manifestOf("App", image, "instances: 0", "scratch: [/data]")).Exits(0)
	s.registry.Down.Store(true)
	s.ApplyText(manifestOf("App", image, "scratch: [/data]")).Exits(0).Says("unchanged")
	s.ApplyText(manifestOf("App", image, "scratch: [/data]", "env: {A: b}")).Exits(0).Says("revision 2",
		"VOLUMEs were not checked")
	s.refuses(manifestOf("App", image), "cannot read which VOLUMEs", "503")
}

func TestAStatefulAppWhoseDataWouldMissItsVolumeIsRefused(t *testing.T) {
	s := newSite(t)
	s.Server()
	none, two := s.registry.Push("none:1", s.declaring("")),
		s.registry.Push("two:1", s.declaring("", "/data/db", "/data/config"))
	s.refuses(manifestOf("StatefulApp", none), "$BELAY_VOLUME", "set `volume`")
	s.refuses(manifestOf("StatefulApp", two), "/data/config, /data/db", "set `volume`")
	s.refuses(manifestOf("StatefulApp", two, "volume: /data/db"), "`scratch: [/data/config]`")
	s.plan(manifestOf("StatefulApp", none, "volume: /usr/share/data")).Exits(0)
	s.plan(manifestOf("StatefulApp", none, `env: {DATA: "${BELAY_VOLUME}"}`)).Exits(0)
	s.plan(manifestOf("StatefulApp", two, "volume: /data")).Exits(0)
}

func TestScratchFoldersAndSharedMemory(t *testing.T) {
	s := newSite(t)
	s.Up()
	image := s.declaring("", "/data", "/cache", "/absent")
	image.User = "app"
	image.Layers = append(image.Layers, registry.NewLayer(t).File("/cache/seeded", 0o644, "from the image"))
	name := s.registry.Push("db:1", image)
	s.ApplyText(manifestOf("StatefulApp", name, "scratch: [/cache, /absent, /data/tmp]", "shm_size: 256M") +
		"---\n{name: web, image: '" + name + "', scratch: [/], release: 'touch /absent/a'}").Exits(0)

	const shm = "df -k /dev/shm | awk 'NR == 2 {print $2}'"
	equal(t, "the default /dev/shm", s.sh("web/0", shm), "65536")
	equal(t, "/dev/shm with shm_size", s.sh("db/0", shm), "262144")
	s.sh("db/0", "touch /data/new /data/tmp/new /cache/new /absent/new")
	s.Run("restart", "db")
	equal(t, "what a restart leaves", s.sh("db/0", "find /data /cache /absent -type f; cat /cache/seeded"),
		"/data/new\n/cache/seeded\nfrom the image")
}

func TestAStatefulAppKeepsItsImage(t *testing.T) {
	s := newSite(t)
	s.Up()
	const data = "/var/lib/pg/data"
	image := s.registry.Push("db:17", s.declaring("first", data))
	db := manifestOf("StatefulApp", image)
	runs := func(when, build string) {
		t.Helper()
		equal(t, when, s.sh("db/0", "echo $BUILD; cat "+data+"/rows"), build+"\nkept")
	}
	s.ApplyText(db).Exits(0)
	s.sh("db/0", "echo kept >"+data+"/rows")
	first, firstImage := s.Settled("db", 1)[0], s.registry.Pinned("db:17")

	s.registry.Push("db:17", s.declaring("second", data))
	s.ApplyText(db).Exits(0).Says("unchanged", "db:17 has moved", "--pull")
	equal(t, "its process after the tag has moved", s.Settled("db", 1)[0].PID, first.PID)
	db += "env: {A: b}\n"
	s.ApplyText(db).Exits(0)
	runs("after another change", "first")

	s.plan(db, "--pull").Exits(0).Says("1 instance to restart")
	s.ApplyText(db, "--pull").Exits(0)
	runs("after --pull", "second")
	s.Run("rollback", "db")
	s.ApplyText(db).Exits(0).Says("unchanged")
	runs("after a rollback", "first")

	// Going back from an image that never started restores the one that ran.
	broken := s.declaring("broken", data)
	broken.Cmd = []string{"absent"}
	s.ApplyText(manifestOf("StatefulApp", s.registry.Push("db:broken", broken))).Exits(1)
	s.ApplyText(db).Exits(0)
	runs("after a failed deploy", "first")

	next := s.registry.Push("db:18", s.declaring("next", "/var/lib/pg"))
	s.refuses(manifestOf("StatefulApp", next), "was written at "+data, "set `volume`")
	s.refuses(manifestOf("StatefulApp", next, "volume: "+data), "not inside its volume")
	s.plan(manifestOf("StatefulApp", next, "volume: /var/lib/pg")).Exits(0)

	s.Run("delete", "db")
	s.refuses(manifestOf("StatefulApp", next), "was written at "+data)
	s.ApplyText(db).Exits(0).Says("created", "--pull")
	runs("after a delete", "first")

	s.registry.Delete(image)
	s.ApplyText(db).Exits(0).Says("unchanged", "has no image")
	s.registry.Push("db:17", s.declaring("third", data))
	s.registry.Delete(firstImage)
	s.ApplyText(db).Exits(0).Says("unchanged", "no further cell can pull the old one")
	s.plan(db, "--pull").Exits(1).Says("cannot tell whether its last image had its data in the same place")
	s.plan(db+"volume: "+data, "--pull").Exits(0)
	s.registry.Down.Store(true)
	s.ApplyText(db).Exits(0).Says("unchanged")
	s.ApplyText(db, "--pull").Exits(1).Says("503")
}

func TestAnOperatorsKindKeepsItsImage(t *testing.T) {
	s := newSite(t)
	s.Up()
	push := func(build string) { s.registry.Push("system:10.0.0", s.declaring(build, "/var/log/system")) }
	push("first")
	documents := fmt.Sprintf(`
apiVersion: rabbitmq.com/v1beta1
kind: RabbitmqCluster
metadata: {name: mq}
spec: {replicas: 0, image: "%s/system:10.0.0"}
---
apiVersion: solr.apache.org/v1beta1
kind: SolrCloud
metadata: {name: search}
spec: {replicas: 0, solrImage: {repository: "%[1]s/system", tag: 10.0.0}, zookeeperRef: {provided: {replicas: 1}}}
`, s.registry.Host)
	s.ApplyText(documents, "--detach").Exits(0)
	push("second")
	actions := func(flags ...string) (all []string) {
		for _, change := range cluster.Decode[[]struct{ Action string }](s.plan(documents,
			append(flags, "-o", "json")...).Exits(0)) {
			all = append(all, change.Action)
		}
		return all
	}
	equal(t, "after the tag has moved", actions(), []string{"none", "none", "none"})
	equal(t, "with --pull", actions("--pull"), []string{"update", "update", "update"})
}
