package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/member/witness"
)

// Witnessed is what an app's members and their commands have journalled so far, without the requests.
func (c *Cluster) Witnessed(app string) []witness.Entry {
	c.t.Helper()
	entries, err := witness.Read(c.Journal().Where(func(e journal.Entry) bool {
		return e.App == app && e.Kind != journal.Request
	}))
	c.must(err)
	return entries
}

const givenUp journal.Kind = "given up"

// GiveUp journals that a member's name is about to lead elsewhere although it runs, so its peers may lose it.
func (c *Cluster) GiveUp(member Instance) {
	c.t.Helper()
	c.must(journal.Append(c.Dir, journal.Entry{
		Time:     time.Now(),
		Kind:     givenUp,
		App:      member.App,
		Index:    member.Index,
		Instance: member.ID,
	}))
}

// Story tells of starts, first readiness, signals and the commands that have passed, as in "started 2" and
// "may_stop 2 drain".
func Story(entries []witness.Entry) (lines []string) {
	for _, e := range entries {
		switch e.Kind {
		case journal.Started, journal.Ready, journal.Sigterm:
			lines = append(lines, fmt.Sprint(e.Kind, " ", e.Index))
		case witness.Passed:
			if e.Command == witness.StopOrder {
				lines = append(lines, e.Command+" of "+e.Due)
			} else {
				lines = append(lines, strings.TrimSpace(fmt.Sprint(e.Command, " ", e.Index, " ", e.Reason)))
			}
		default:
		}
	}
	return lines
}

// breaches finds what no journal of one app may show: a fault that a member has seen for itself, a hook in an
// app that is not settled, and a call that failed although its peer was there.
func breaches(entries []witness.Entry) (found []string) {
	for i, e := range entries {
		var problem string
		switch {
		case e.Kind == witness.Fault:
			problem = e.Problem
		case e.Kind == witness.Began && e.Hook != "":
			if why := unsettled(e.Detail); why != "" {
				problem = fmt.Sprintf("the hook %s ran while %s", e.Hook, why)
			}
		case e.Kind == witness.Missed && wasReachable(entries[:i], e):
			problem = fmt.Sprintf("it lost member %d at %s: %s", e.Peer, e.Address, e.Problem)
		}
		if problem != "" {
			found = append(found, fmt.Sprintf("%s/%d at %s: %s", e.App, e.Index, e.Time.Format("15:04:05.000"),
				problem))
		}
	}
	return found
}

// unsettled says what was wrong in what a hook saw.
func unsettled(run witness.Detail) string {
	if len(run.Saw) != run.Wanted || run.Wanted == 0 {
		return fmt.Sprintf("%d members of %d answered (%s)", len(run.Saw), run.Wanted, run.Problem)
	}
	for index, state := range run.Saw {
		switch first := run.Saw[0]; {
		case state.Index != index:
			return fmt.Sprintf("member %d was missing", index)
		case !state.Ready:
			return fmt.Sprintf("member %d was not ready", index)
		case state.Stopping:
			return fmt.Sprintf("member %d was about to stop", index)
		case state.Conf != first.Conf || witness.Domain(state.Address) != witness.Domain(first.Address):
			return fmt.Sprintf("members 0 and %d were of different revisions", index)
		}
	}
	return ""
}

// wasReachable reports whether a peer listened all through a call, and the caller had a right to the address:
// the peer advertises it, or the peer has gone to another domain and the caller was created with this one.
func wasReachable(before []witness.Entry, miss witness.Entry) bool {
	own := slices.IndexFunc(before, func(e witness.Entry) bool {
		return e.Kind == witness.Listening && e.Instance == miss.Instance
	})
	for _, e := range slices.Backward(before) {
		switch {
		case e.Index != miss.Peer:
		case e.Kind == journal.Sigterm, e.Kind == journal.Started, e.Kind == givenUp:
			return false
		case e.Kind == witness.Listening:
			domain := witness.Domain(miss.Address)
			held := domain == witness.Domain(before[own].Address) && domain != witness.Domain(e.Address)
			return e.Time.Before(miss.Since) && (e.Address == miss.Address || held)
		}
	}
	return false
}
