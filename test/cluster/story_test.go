package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/member/witness"
)

func TestEachBreachOfTheMembersRulesIsFound(t *testing.T) {
	at := func(second int64, kind journal.Kind, index int, detail witness.Detail) witness.Entry {
		entry := journal.Entry{
			Time:     time.Unix(second, 0),
			Kind:     kind,
			App:      "db",
			Index:    index,
			Instance: string(rune('a' + index)),
		}
		return witness.Entry{Entry: entry, Detail: detail}
	}
	hook := func(others ...witness.State) []witness.Entry {
		return []witness.Entry{
			at(9, witness.Began, 0, witness.Detail{
				Hook:   "h",
				Wanted: 2,
				Saw:    append([]witness.State{{Ready: true}}, others...),
			}),
		}
	}
	miss := func(address string, since int64, between ...witness.Entry) []witness.Entry {
		return append(append([]witness.Entry{
			at(1, witness.Listening, 0, witness.Detail{Address: "db-0.old:1"}), at(3, witness.Listening, 1,
				witness.Detail{Address: "db-1.new:2"}),
		}, between...), at(9, witness.Missed, 0, witness.Detail{Peer: 1, Address: address, Since: time.Unix(since, 0)}))
	}
	for name, test := range map[string]struct {
		entries []witness.Entry
		want    string
	}{
		"a fault": {[]witness.Entry{
			at(1, witness.Fault, 0, witness.Detail{Problem: "another user"}),
		}, "another user"},
		"a settled hook":        {hook(witness.State{Index: 1, Ready: true}), ""},
		"a member is down":      {hook(), "1 members of 2"},
		"an extra in its place": {hook(witness.State{Index: 2, Ready: true}), "1 was missing"},
		"a member is unready":   {hook(witness.State{Index: 1}), "1 was not ready"},
		"a member is to stop":   {hook(witness.State{Index: 1, Ready: true, Stopping: true}), "about to stop"},
		"between two restarts":  {hook(witness.State{Index: 1, Ready: true, Conf: "2"}), "different revisions"},
		"between two names": {hook(witness.State{Index: 1, Ready: true, Address: "db-1.new:2"}),
			"different revisions"},
		"the peer's own name":      {miss("db-1.new:2", 8), "lost member 1"},
		"a name that it holds":     {miss("db-1.old:2", 8), "lost member 1"},
		"a name that nobody holds": {miss("db-1.older:2", 8), ""},
		"the port of a lost volume": {miss("db-1.old:2", 8,
			at(5, witness.Listening, 1, witness.Detail{Address: "db-1.old:3"})), ""},
		"before the peer listened": {miss("db-1.new:2", 2), ""},
		"after the peer's SIGTERM": {miss("db-1.new:2", 4, at(5, journal.Sigterm, 1, witness.Detail{})), ""},
	} {
		got := strings.Join(breaches(test.entries), "\n")
		if (got == "") != (test.want == "") || !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
