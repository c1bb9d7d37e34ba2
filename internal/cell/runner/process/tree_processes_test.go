package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

func TestWhichProcessesBelongToATree(t *testing.T) {
	const reaper = 50
	tree := Root{Identity{100, 1000}, 7}
	older, younger := Root{Identity{90, 900}, 8}, Root{Identity{300, 3000}, 9}
	at := func(pid, parent, session int, tag Tag) procInfo {
		return procInfo{Identity: Identity{pid, uint64(pid * 10)}, parent: parent, session: session, tag: tag}
	}
	for name, c := range map[string]struct {
		table  []procInfo
		others []Root
		want   []int
	}{
		"a daemon with the tag, and its child without": {[]procInfo{
			at(110, 1, 110, 7), at(111, 110, 111, 0), at(112, 1, 112, 0),
		}, nil, []int{110, 111}},
		"the session of a live leader": {[]procInfo{at(100, 1, 100, 0), at(110, 1, 100, 0)}, nil,
			[]int{100, 110}},
		"another process with the leader's PID": {[]procInfo{
			{Identity: Identity{100, 5000}, session: 100}, at(600, 100, 100, 0),
		}, nil, nil},
		"an orphan of the session": {[]procInfo{at(110, reaper, 100, 0)}, []Root{older}, []int{110}},
		"another tree and its daemon": {[]procInfo{at(300, reaper, 300, 9), at(310, reaper, 310, 9)},
			[]Root{younger}, nil},
		"an untagged orphan that another may have started": {[]procInfo{at(110, reaper, 110, 0)}, []Root{older}, nil},
		"an untagged orphan that no other can have started": {[]procInfo{at(110, reaper, 110, 0)}, []Root{younger},
			[]int{110}},
		"the reaper while it has the tag": {[]procInfo{at(reaper, 1, reaper, 7), at(90, reaper, 90, 8)},
			[]Root{older}, nil},
	} {
		var got []int
		for _, e := range treeProcesses(c.table, tree, reaper, c.others) {
			got = append(got, e.PID)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestSignalNeedsTheStartTimeToMatch(t *testing.T) {
	// A name like this shifts the fields of /proc/PID/stat for a careless reader.
	program := filepath.Join(t.TempDir(), "a) Z 1 (b")
	if err := os.Symlink("/bin/sh", program); err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(t.Context(), program, "-c", "read line")
	if _, err := child.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	id, err := Identify(child.Process.Pid)
	earlier := Identity{id.PID, id.Start - 1}
	if err != nil || !id.Alive() || earlier.Alive() {
		t.Fatalf("%v is alive: %v, and %v: %v; %v", id, id.Alive(), earlier, earlier.Alive(), err)
	}
	earlier.Signal(syscall.SIGKILL)
	id.Signal(syscall.SIGTERM)
	if err := id.AwaitExit(t.Context()); err != nil { // A zombie has ended.
		t.Fatal(err)
	}
	if err := child.Wait(); err == nil || err.Error() != "signal: terminated" {
		t.Errorf("it ended with %v", err)
	}
}
