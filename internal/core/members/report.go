package members

import (
	"cmp"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

// Report is what a cell says of a member beyond what it says of any instance.
type Report struct {
	// About is what the member says of itself, such as its version.
	About string
	// Attempt is the ID of the last guard or hook that ended. Failure is empty if that exited 0.
	Attempt, Failure, Stdout string
	Output                   []string
}

// Observe takes in a report on an instance of a slot, whose volume may be nil. A repeat changes nothing.
func Observe(
	w lifecycle.World, app *model.App, stored *model.Slot, volume *model.Volume, report lifecycle.Report, more Report,
) lifecycle.Plan {
	instance, _ := stored.Find(report.Instance)
	if !instance.Assigned() || instance.Cell != report.Cell {
		return lifecycle.Plan{}
	}
	var changed []*model.Volume
	if report.Condition == lifecycle.PortTaken && instance == stored.OnVolume() {
		if volume.Joined {
			report.Condition = lifecycle.Exited // Its peers know these ports, so it can only try them again.
		} else {
			volume = proto.CloneOf(volume)
			volume.Ports = nil
			changed = append(changed, volume)
		}
	}

	s := proto.CloneOf(stored)
	instance, _ = s.Find(report.Instance)
	m := instance.Membership
	m.About = cmp.Or(more.About, m.About)
	if a := m.Attempt; a.Running() && a.Id == more.Attempt {
		a.EndedAt = timestamppb.New(w.Now)
		a.Passed = more.Failure == ""
		a.Output = more.Output
		if a.Passed {
			a.Stdout = more.Stdout
		} else {
			a.Failures++
			a.Reason = more.Failure
		}
	}
	if m.Stop != nil && (report.Condition == lifecycle.NotLive || report.Condition == lifecycle.MissedStartTimeout) {
		m.Stop.Forced = true
	}

	plan := lifecycle.Observe(w, app, s, report)
	plan.Volumes = changed
	if len(plan.Slots) == 0 && !proto.Equal(s, stored) {
		plan.Slots = []*model.Slot{s}
	}
	return plan
}
