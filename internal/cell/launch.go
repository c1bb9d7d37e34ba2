package cell

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/program"
)

// launch spawns a new instance and sees it to its end.
func (in *instance) launch(ctx context.Context) {
	n, record, spawned := in.spawn(ctx)
	if spawned {
		if record.Failure == "" {
			in.agent.figures.starts.Add(1)
			in.log.Debug("started an instance", "pid", record.Leader.PID)
		}
		in.begin(ctx, record)
		if !(&tender{instance: in, note: n, record: record}).tend(ctx) {
			return
		}
	} else if ctx.Err() != nil {
		return // The keeper may yet spawn it, and the next agent clears what it does not.
	}
	in.retire(ctx)
}

// spawn reports false if it has concluded the instance, or ctx has ended.
func (in *instance) spawn(ctx context.Context) (n note, _ keeper.Record, spawned bool) {
	a := in.agent
	if !in.awaitProxy(ctx) {
		return n, keeper.Record{}, false
	}
	s, obtained := in.obtain(ctx)
	defer s.release()
	var o order
	var err error
	admitted := false
	a.withDisk(func() {
		if obtained && ctx.Err() == nil {
			o, admitted = in.admit(s)
			if admitted {
				n, err = in.prepare(o, s)
			}
		}
	})
	if !admitted {
		return n, keeper.Record{}, false
	}
	if err == nil && o.spec.GetSource() != nil {
		err = in.unpack(ctx, o.spec.GetSource(), n)
		if ctx.Err() != nil {
			return n, keeper.Record{}, false
		}
	}

	launch := keeper.Launch{
		Source: in.Source, Owner: logOwner(o.assignment), Secrets: givenSecrets(o),
		StopTimeout: o.spec.GetStopTimeout().AsDuration(), Unwritten: n.secretEnv, Limits: o.spec.Resources().Limits,
		StopSignal: n.StopSignal,
	}
	switch {
	case err != nil:
	case n.contained():
		var launched func()
		a.sweeping.RLock()
		launched, err = in.contain(context.WithoutCancel(ctx), o, s, &n, &launch)
		a.sweeping.RUnlock()
		defer launched()
	case n.Member.StandIn:
		launch.Command, err = n.command(standIn)
	case n.Program:
		err = a.supervise(&launch, o, &n)
	default:
		launch.Command, err = n.command(o.spec.GetCommand())
	}
	if err == nil {
		n.Guarded, err = a.filter.guard(in.Instance, o, a.IP, n.contained())
	}
	if err == nil {
		a.withDisk(func() { err = a.folder.writeNote(in.Instance, n) })
	}
	if err != nil {
		in.conclude(apiv1.Condition_CONDITION_EXITED, err.Error())
		return n, keeper.Record{}, false
	}
	in.secrets = startedWith(keeper.Record{Secrets: launch.Secrets}, n)
	record, err := a.keeper.Start(ctx, launch)
	return n, record, err == nil
}

// logOwner says whose share of the cell's logs an instance's is. An app's tasks have one apart from its instances.
func logOwner(assignment *apiv1.Assignment) string {
	if task := assignment.GetTask(); task != nil {
		return "tasks:" + task.GetApp()
	}
	return assignment.GetAppId()
}

// admit returns the order to spawn an instance by, with its ports claimed, or concludes the instance.
func (in *instance) admit(s supplies) (_ order, ok bool) {
	a := in.agent
	// The order is read again afterwards, so a run that a new server was not told of is never spawned.
	if key := in.ordered().assignment.GetTask().GetKey(); key != "" {
		if err := a.spent.add(key); err != nil {
			in.conclude(apiv1.Condition_CONDITION_EXITED, "cannot note that the task has run: "+err.Error())
			return order{}, false
		}
	}
	o := in.ordered()
	if !o.wanted() {
		in.conclude(apiv1.Condition_CONDITION_EXITED, releasedEarly)
		return o, false
	}
	ports := o.assignment.GetPorts()
	if port, holder := a.ports.claim(in.Instance, ports); holder != "" {
		in.conclude(apiv1.Condition_CONDITION_PORT_TAKEN,
			fmt.Sprintf("instance %s has port %d on %s", holder, port, a.IP))
		return o, false
	}
	if port, taken := takenPort(a.IP, ports); taken && !o.assignment.GetMember().GetStandIn() {
		in.conclude(apiv1.Condition_CONDITION_PORT_TAKEN, fmt.Sprintf("another program has port %d on %s", port, a.IP))
		return o, false
	}
	if s.image == nil {
		o.spec = program.WithStandIns(o.spec, a.defaultUser(o.spec))
	}
	return o, true
}

// prepare makes all the files that an instance starts with.
func (in *instance) prepare(o order, s supplies) (note, error) {
	a := in.agent
	n, err := in.describe(o, s, netip.Addr{})
	if err == nil {
		err = a.folder.furnish(in.Instance, n, o.spec)
	}
	if err == nil && n.isMember() {
		err = in.furnishMember(o, n)
	}
	return n, err
}
