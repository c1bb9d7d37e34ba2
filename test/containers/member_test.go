package containers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/registry"
)

func TestMembersInContainers(t *testing.T) {
	for name, flags := range map[string][]string{
		"on 127.0.0.1": {"--ip", "127.0.0.1", "--ports", "21000-21999"},
		"on two cells": nil,
	} {
		t.Run(name, func(t *testing.T) { testMembers(newSite(t), flags) })
	}
}

func testMembers(s *site, flags []string) {
	t := s.t
	up := s.Up(flags...)
	if flags == nil {
		s.Cell("other")
	}
	// As a database's image does, it starts as root, goes on as its own user, and declares where its data is.
	image := s.shellImage(registry.Config{
		Cmd:     []string{"su", "app", "-c", "echo $BELAY_INDEX >>/data/starts; exec httpd -f -p 80 -h /data"},
		Volumes: map[string]struct{}{"/data": {}},
	})
	image.Layers = append(image.Layers,
		registry.NewLayer(t).Folder("/data", 0o750, 1000).File("/data/seeded", 0o644, "from the image"))
	name := s.registry.Push("db:1", image)
	manifest := func(setting string) string {
		return `
kind: StatefulApp
name: db
instances: 2
image: ` + name + `
port: 80
files: {setting: {content: ` + setting + `, on_change: load}}
hooks: {load: {command: 'su app -c "cat $BELAY_FILES/setting >$BELAY_VOLUME/loaded"'}}
before_stop: 'echo $BELAY_STOP_REASON >/data/stopped'
`
	}
	s.ApplyText(manifest("one")).Exits(0)
	before := s.Settled("db", 2)
	equal(t, "a new volume", s.sh("db/0", "stat -c '%u %a' /data; cat /data/seeded"), "1000 750\nfrom the image")

	for i := range 2 {
		address := s.sh(fmt.Sprint("db/", i), "echo $BELAY_ADDRESS")
		for from := range 2 {
			equal(t, fmt.Sprintf("what member %d gets from %s", from, address),
				s.sh(fmt.Sprint("db/", from), "wget -q -O - http://"+address+"/starts"), fmt.Sprint(i))
		}
	}

	s.ApplyText(manifest("two")).Exits(0)
	equal(t, "after a live change", s.sh("db/1", "cat /data/loaded"), "two")
	for i, member := range s.Settled("db", 2) {
		equal(t, "a member's process", member.PID, before[i].PID)
	}
	s.Run("restart", "db/0")
	equal(t, "the volume after a restart", s.sh("db/0", "cat /data/starts /data/stopped"), "0\n0\nrestart")

	// A container's root can make setuid files, so the machine's users must not reach its volume.
	kept, _ := filepath.Glob(filepath.Join(up.Dir, "cell/volumes/*/*/seeded"))
	if len(kept) == 0 {
		t.Fatal("the cell has no volume")
	}
	info, err := os.Stat(filepath.Dir(filepath.Dir(kept[0])))
	if err != nil || !strings.HasSuffix(info.Mode().String(), "------") {
		t.Errorf("the folder of the volumes is %v (%v)", info, err)
	}
}
