package api

import (
	"context"
	"slices"
	"sync"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/api/feeds"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/orphans"
	"github.com/belay-run/belay/internal/server/state"
)

// What a cell says is stored, so it is cut to size whatever the cell sends.
const (
	maxOutputLines = 20
	maxResultBytes = 10 << 10
	maxLineBytes   = 2048
	maxNameBytes   = 300
	maxPorts       = 1000
)

func (s *service) JoinCell(ctx context.Context, r *apiv1.JoinCellRequest) (*apiv1.JoinCellResponse, error) {
	after, err := s.control.JoinCell(ctx, tokenOf(ctx), &model.Cell{
		Run:       r.Run,
		Ip:        r.Ip,
		Memory:    r.Memory,
		Zone:      r.Zone,
		Tags:      r.Tags,
		FirstPort: r.FirstPort,
		LastPort:  r.LastPort,
		Version:   r.Version,
		Disk:      r.Disk,
		Stacks:    r.Stacks,
		Abilities: truncateAbilities(r.Abilities),
	}, machines.Takeover{Holder: r.Holder, Joined: positionOf(r.Joined)})
	if after.Holder != r.Run {
		return &apiv1.JoinCellResponse{Holder: &after.Holder}, err
	}
	return &apiv1.JoinCellResponse{Joined: &apiv1.Position{History: after.Joined.Term, Seq: after.Joined.Seq}}, err
}

var conditions = map[apiv1.Condition]lifecycle.Condition{
	apiv1.Condition_CONDITION_NOT_READY:     lifecycle.NotReady,
	apiv1.Condition_CONDITION_READY:         lifecycle.Ready,
	apiv1.Condition_CONDITION_START_TIMEOUT: lifecycle.MissedStartTimeout,
	apiv1.Condition_CONDITION_NOT_LIVE:      lifecycle.NotLive,
	apiv1.Condition_CONDITION_EXITED:        lifecycle.Exited,
	apiv1.Condition_CONDITION_INTERRUPTED:   lifecycle.Interrupted,
	apiv1.Condition_CONDITION_PORT_TAKEN:    lifecycle.PortTaken,
}

func (s *service) ReportCell(ctx context.Context, r *apiv1.ReportCellRequest) (*apiv1.ReportCellResponse, error) {
	seen := make([]control.Observation, len(r.Instances))
	for i, in := range r.Instances {
		condition, ok := conditions[in.Condition]
		if !ok {
			return nil, refusal.Invalid("a report has a condition that this server does not know; " +
				"upgrade the servers first")
		}
		report := lifecycle.Report{
			Instance:  in.Id,
			Condition: condition,
			PID:       in.Pid,
			Started:   in.Started,
			Reason:    views.Truncate(in.Reason, views.MaxReasonBytes),
			ExitCode:  in.ExitCode,
			Output:    lastLines(in.Output),
			TimedOut:  in.TimedOut,
		}
		seen[i] = control.Observation{
			App:    in.App,
			Index:  in.Index,
			Report: report,
			Result: in.Result[:min(len(in.Result), maxResultBytes)],
			Member: memberReport(in),
			Killed: in.Killed,
		}
		if h := in.Holding; h != nil && max(len(in.Id), len(in.App)) <= maxNameBytes {
			seen[i].Process = &orphans.Process{
				Assigned: positionOf(h.Assigned),
				Task:     views.Truncate(h.Task, maxNameBytes),
				Ports:    h.Ports[:min(len(h.Ports), maxPorts)],
				Memory:   max(h.Memory, 0),
			}
		}
	}
	s.firewalls.confirm(tokenOf(ctx).Machine, r.PeersSeq)
	if err := machines.ReportAbilities(ctx, s.writer, tokenOf(ctx), r.Run, truncateAbilities(r.Abilities)); err != nil {
		return nil, err
	}
	if ran := r.Ran; ran != nil {
		if err := s.control.ReportRan(ctx, tokenOf(ctx), r.Run, ran.History, ran.Keys); err != nil {
			return nil, err
		}
	}
	return &apiv1.ReportCellResponse{}, s.control.ReportCell(ctx, tokenOf(ctx), r.Run, r.Number, seen,
		inventory(r.Volumes))
}

func truncateAbilities(a *model.Abilities) *model.Abilities {
	if a == nil {
		return nil
	}
	a = proto.CloneOf(a)
	a.ContainerProblem = views.Truncate(a.ContainerProblem, views.MaxReasonBytes)
	a.FirewallProblem = views.Truncate(a.FirewallProblem, views.MaxReasonBytes)
	a.ImageStacks = slices.DeleteFunc(a.ImageStacks[:min(len(a.ImageStacks), model.MaxTags)], func(name string) bool {
		return len(name) > model.MaxLabel
	})
	a.ProtoReflect().SetUnknown(nil) // Those of a newer cell, which have no bound.
	return a
}

func lastLines(output []string) (lines []string) {
	for _, line := range output[max(0, len(output)-maxOutputLines):] {
		lines = append(lines, views.Truncate(line, maxLineBytes))
	}
	return lines
}

func (s *service) WatchCell(
	ctx context.Context, r *apiv1.WatchCellRequest, stream *connect.ServerStream[apiv1.WatchCellResponse],
) error {
	machine := tokenOf(ctx)
	if _, err := machines.OwnCell(s.writer.Snapshot(), machine, r.Run); err != nil {
		return err
	}
	if err := s.registerAddresses(ctx, stream.Conn(), r.Addresses); err != nil {
		return err
	}
	calls, stop := listen(s.relay, cellLine(machine.Machine), func(call *apiv1.Call) *apiv1.WatchCellResponse {
		return &apiv1.WatchCellResponse{Calls: []*apiv1.Call{call}}
	})
	defer stop()
	changes := s.writer.FeedCell(machine.Machine)
	defer changes.Close()
	if r.Filters {
		defer s.firewalls.add(machine.Machine, s.writer.Snapshot().Head.Seq)()
	}
	return watch(ctx, changes, apiv1.CellHeartbeat, stream, calls,
		func(last *state.Snapshot, update state.Update) error {
			if _, err := machines.OwnCell(update.Snapshot, machine, r.Run); err != nil {
				return err
			}
			message := s.assignments(machine.Machine, last, update)
			if r.Filters {
				message = s.withPeers(message, update)
			}
			if message == nil {
				return nil
			}
			return stream.Send(message)
		})
}

// assignments builds complete sets one at a time. After a failover every cell needs one at once, and building them side
// by side would hold up all other calls.
func (s *service) assignments(cell string, last *state.Snapshot, update state.Update) *apiv1.WatchCellResponse {
	if update.Resync {
		s.resyncing.Lock()
		defer s.resyncing.Unlock()
	}
	return feeds.Assignments(cell, last, update)
}

func memberReport(in *apiv1.InstanceReport) members.Report {
	const maxStdoutBytes = 8 << 10
	attempt := in.GetAttempt()
	return members.Report{
		About:   views.Truncate(in.About, maxNameBytes),
		Attempt: attempt.GetId(),
		Failure: views.Truncate(attempt.GetFailure(), views.MaxReasonBytes),
		Stdout:  views.Truncate(attempt.GetStdout(), maxStdoutBytes),
		Output:  lastLines(attempt.GetOutput()),
	}
}

// inventory leaves out what cannot be a volume that belay made.
func inventory(list *apiv1.VolumeList) *control.Inventory {
	if list == nil {
		return nil
	}
	found := new(control.Inventory)
	for _, v := range list.Volumes {
		if model.ValidateAppName(v.App) == nil && model.ValidateAppName(v.Id) == nil && v.Index >= 0 &&
			v.Index < model.MaxInstances {
			found.Volumes = append(found.Volumes, &model.Volume{Id: v.Id, App: v.App, Index: v.Index})
		}
	}
	return found
}

func positionOf(p *apiv1.Position) state.Position {
	return state.Position{Term: p.GetHistory(), Seq: p.GetSeq()}
}

func (s *service) Answer(ctx context.Context, stream *answerStream) error {
	first, err := stream.Receive()
	if err != nil {
		return err
	}
	cell := callerOf(ctx)
	c := s.relay.claim(first.GetCall(), cell.token.Machine)
	if c == nil {
		return refusal.NotFound("nobody is waiting for that call to this cell")
	}
	close(c.answered)

	ctx, finish := context.WithCancel(ctx)
	var group sync.WaitGroup
	defer group.Wait()
	defer finish()
	group.Go(func() {
		select {
		case <-c.ended:
			cell.abort()
		case <-ctx.Done():
			cell.stopReading()
		}
	})
	group.Go(func() { c.send(ctx, stream) })
	c.receive(stream)
	return nil
}
