package doctor

import (
	"cmp"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
)

const (
	// Beyond skewToWarn, the logs of several cells are merged out of order. Beyond skewToFail, a server that
	// comes to lead runs jobs and ends tokens at the wrong time.
	skewToWarn = 2 * time.Second
	skewToFail = 5 * time.Minute

	fixClock = "Keep every machine's clock with NTP, as with `timedatectl set-ntp true` or chrony."
)

// clock says how far one part's clock is ahead of the leader's. The parts of one machine have the same network.
type clock struct {
	machine, network   string
	ahead, uncertainty time.Duration
	// worst is the severity of a large skew.
	worst Severity
}

// median stands for the true time, so that a leader which is wrong does not make all others seem so. Each machine
// counts once, however many parts it has.
func median(all []clock) clock {
	seen := map[string]bool{}
	votes := slices.DeleteFunc(slices.Clone(all), func(c clock) bool {
		again := seen[c.network]
		seen[c.network] = c.network != ""
		return again
	})
	slices.SortFunc(votes, func(a, b clock) int { return cmp.Compare(a.ahead, b.ahead) })
	upper, lower := votes[len(votes)/2], votes[(len(votes)-1)/2]
	if lower.ahead.Abs() < upper.ahead.Abs() { // A tie goes to the leader's side.
		return lower
	}
	return upper
}

func checkClocks(r *report) {
	if r.Cluster == nil {
		return
	}
	var all []clock
	add := func(machine, network string, skew *apiv1.Skew, worst Severity) {
		if skew != nil {
			all = append(all, clock{machine, network, skew.Ahead.AsDuration(), skew.Doubt.AsDuration(), worst})
		}
	}
	for _, m := range r.responding() {
		worst := Warning
		if m.GetPart() == apiv1.Part_PART_SERVER {
			worst = Failure
		}
		add(machineName(m), m.GetVitals().GetNetwork(), m.GetSkew(), worst)
	}
	add(r.Cluster.GetDatabase().GetName(), "", r.Cluster.GetDatabase().GetSkew(), Warning)
	if r.Skew != nil { // It is the leader's, as this machine sees it.
		all = append(all, clock{thisMachine, r.Network, -r.Skew.Ahead.AsDuration(), r.Skew.Doubt.AsDuration(), Warning})
	}
	if len(all) == 0 {
		return
	}

	middle := median(all)
	for _, c := range all {
		off := c.ahead - middle.ahead
		certain := off.Abs() - c.uncertainty - middle.uncertainty
		if certain <= skewToWarn {
			continue
		}
		direction := "ahead of"
		if off < 0 {
			direction = "behind"
		}
		severity := Warning
		if certain > skewToFail {
			severity = c.worst
		}
		r.add(severity, c.machine, fixClock, "its clock is %s %s the others", formatDuration(off), direction)
	}
	r.passed("the clocks agree to within %s", formatDuration(skewToWarn))
}
