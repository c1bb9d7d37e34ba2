// Package witness is what a test and the test member share: how the member is directed, what it says of
// itself, and what it adds to the journal. The member also heeds steer's Dir, Crash, Stall and Unready.
package witness

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
)

// Quorum is the variable that says how many members, itself included, one must reach to be ready.
const Quorum = "MEMBER_QUORUM"

// The member's files. It reads Conf only when it boots, and Plugins also when SetPlugins runs.
const (
	Conf    = "db.conf"
	Plugins = "plugins"
)

// A member whose Conf is BadConf prints BadWords and exits.
const (
	BadConf  = "bad"
	BadWords = "db.conf makes no sense"
)

// The commands of `member ctl`. Any other name is a hook that changes nothing.
const (
	SetPlugins = "set-plugins"
	// StopOrder prints the first of its arguments, such as "1" or "0,2", that has an index which is due.
	StopOrder    = "stop_order"
	MayStop      = "may_stop"
	BeforeRemove = "before_remove"
	BeforeStop   = "before_stop"
)

// Refuse has a command print RefuseWords and exit 69.
func Refuse(command string) steer.Switch { return steer.Switch("refuse-" + command) }

// RefuseWords are those of a command under Refuse.
const RefuseWords = "the queue orders has no other replica"

// Hang keeps a command, and a child of it in a session of its own, running until the switch is off.
func Hang(command string) steer.Switch { return steer.Switch("hang-" + command) }

// State is the JSON of /state.
type State struct {
	App, Instance string
	Index         int
	// Address is the one that it advertises. Files and Volume are its folders.
	Address, Files, Volume string
	Conf, Plugins          string
	// Boots lists the instances that have run on its volume, oldest first.
	Boots []string
	// Ready says that it has passed a probe, and would again. Stopping says that BeforeStop has run.
	Ready, Stopping bool
	// Reaches has the instance that answered its last call to each address, unless that failed.
	Reaches map[string]string
}

// The kinds of entry that the member adds, each with a [Detail].
const (
	// Listening follows Started, once it takes calls.
	Listening journal.Kind = "listening"
	// Began is a run of a hook or a guard, and Passed its end with code 0.
	Began  journal.Kind = "began"
	Passed journal.Kind = "passed"
	// Missed is a failed call to an address that the member has reached before.
	Missed journal.Kind = "missed"
	// Fault is what must never happen, such as a second user of a volume.
	Fault journal.Kind = "fault"
)

// Detail is the rest of an entry.
type Detail struct {
	// Command is the one that runs. Hook, Reason and Due are its BELAY_HOOK, BELAY_STOP_REASON and BELAY_DUE.
	Command, Hook, Reason, Due string `json:",omitempty"`
	// Plugins is the file as a hook found it. Wanted is the count in members.json, and Saw has those that answered.
	Plugins string  `json:",omitempty"`
	Wanted  int     `json:",omitempty"`
	Saw     []State `json:",omitempty"`

	// Address is the one at which a member listens, or at which it missed Peer in a call that began at Since.
	Address string    `json:",omitempty"`
	Peer    int       `json:",omitempty"`
	Since   time.Time `json:",omitzero"`
	// Problem is a fault, a call's error, or why a hook did not see a member.
	Problem string `json:",omitempty"`
}

// Entry is one of the journal's, with its detail read.
type Entry struct {
	journal.Entry
	Detail
}

// Read adds the details to a journal's entries.
func Read(entries journal.Entries) ([]Entry, error) {
	read := make([]Entry, len(entries))
	for i, entry := range entries {
		read[i].Entry = entry
		if entry.Detail != nil {
			if err := json.Unmarshal(entry.Detail, &read[i].Detail); err != nil {
				return nil, err
			}
		}
	}
	return read, nil
}

// Domain is that of a member's address, such as "db.internal" of "db-0.db.internal:20000".
func Domain(address string) string {
	host, _, _ := strings.Cut(address, ":")
	_, domain, _ := strings.Cut(host, ".")
	return domain
}
