package process

import (
	"slices"
	"testing"
)

func TestEachProcessCountsForTheTreeThatStartedIt(t *testing.T) {
	targets := []Target{
		{Root: Root{Leader: Identity{10, 5}, Tag: 77}},
		{Root: Root{Leader: Identity{20, 5}}, Init: Identity{21, 4}},
		{Root: Root{Leader: Identity{30, 5}}},
	}
	for _, c := range []struct {
		what string
		procInfo
		want int
	}{
		{"a daemon that kept only its tag", procInfo{Identity: Identity{40, 9}, parent: 1, session: 40, tag: 77}, 0},
		{"an orphan in the leader's session", procInfo{Identity: Identity{40, 9}, parent: 1, session: 10}, 0},
		{"a child of a container's first process", procInfo{Identity: Identity{40, 9}, parent: 21, session: 40}, 1},
		{"a process older than its parent's PID", procInfo{Identity: Identity{40, 2}, parent: 10, session: 40}, nobody},
		{"another process with an ended leader's PID",
			procInfo{Identity: Identity{30, 9}, parent: 1, session: 30}, nobody},
	} {
		table := []procInfo{
			c.procInfo, {
				Identity: Identity{10, 5},
				parent:   1,
				session:  10,
			}, {Identity: Identity{21, 4}, parent: 1, session: 21},
		}
		if got := owners(table, targets); !slices.Equal(got, []int{c.want, 0, 1}) {
			t.Errorf("%s: the owners are %v, want %d first", c.what, got, c.want)
		}
	}
}
