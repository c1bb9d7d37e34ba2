package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestLocateFindsTheGroupWithTheMemoryController(t *testing.T) {
	const (
		v1     = "35 25 0:30 / /sys/fs/cgroup/memory rw,relatime shared:9 - cgroup cgroup rw,memory\n"
		cpu    = "34 25 0:29 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
		hybrid = "26 25 0:23 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
		v2     = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate,memory_recursiveprot\n"
		part   = "35 25 0:30 /box/1 /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
	)
	for name, c := range map[string]struct {
		mounts, memberships string
		want                Group
	}{
		"both versions": {hybrid + cpu + v1, "5:cpu,cpuacct:/x\n4:memory:/a/b\n0::/c\n",
			Group{Dir: "/sys/fs/cgroup/memory/a/b"}},
		"version 2": {v2, "0::/system.slice/belay.service\n",
			Group{"/sys/fs/cgroup/system.slice/belay.service", true}},
		"its top":             {v2, "0::/\n", Group{"/sys/fs/cgroup", true}},
		"a colon in the path": {v2, "0::/a:b\n", Group{"/sys/fs/cgroup/a:b", true}},
		"a mounted part":      {part, "4:memory:/box/1/a\n", Group{Dir: "/sys/fs/cgroup/memory/a"}},
		"outside that part":   {part, "4:memory:/box/2\n", Group{}},
		"nothing mounted":     {cpu, "5:cpu,cpuacct:/x\n4:memory:/\n", Group{}},
	} {
		if got, _, err := locate(c.mounts, c.memberships); got != c.want || (err == nil) != (c.want != Group{}) {
			t.Errorf("%s: got %+v and %v, want %+v", name, got, err, c.want)
		}
	}
}

func TestOOMKilledCountsKillsAndNotNearMisses(t *testing.T) {
	for text, want := range map[string]bool{
		"low 0\nhigh 0\nmax 31\noom 1\noom_kill 0\noom_group_kill 0\n": false,
		"low 0\nhigh 0\nmax 31\noom 1\noom_kill 2\noom_group_kill 1\n": true,
	} {
		g := Group{Dir: t.TempDir(), V2: true}
		if err := os.WriteFile(filepath.Join(g.Dir, "memory.events"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if g.OOMKilled() != want {
			t.Errorf("%q did not give %v", text, want)
		}
	}
}

func TestADelegatedGroupHasItsControllerTurnedOn(t *testing.T) {
	top := t.TempDir()
	service := Group{Dir: filepath.Join(top, "belay.service"), V2: true}
	own := Group{Dir: service.file("main"), V2: true}
	if err := os.MkdirAll(own.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if g, err := findParentV2(own, top); err == nil {
		t.Fatalf("got %+v with nothing to write to", g)
	}
	if err := os.WriteFile(service.file("cgroup.subtree_control"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if g, err := findParentV2(own, own.Dir); err == nil {
		t.Fatalf("got %+v, which is above the mount", g)
	}
	g, err := findParentV2(own, top)
	if written := service.words("cgroup.subtree_control"); g != service || !slices.Equal(written, []string{"+memory"}) {
		t.Errorf("got %+v and %v, having written %q", g, err, written)
	}
}
