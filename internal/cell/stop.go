package cell

import (
	"fmt"
	"syscall"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/logs"
)

// stopSignalOf picks the signal that an instance's main process is stopped by.
func stopSignalOf(o order, s supplies) syscall.Signal {
	switch {
	case !o.spec.HasV2Defaults():
		return 0
	case o.assignment.GetMember().GetStandIn():
		return syscall.SIGTERM
	case o.spec.GetStopSignal() != "":
		return syscall.Signal(o.spec.StopSignalNumber())
	case s.image != nil && o.spec.GetProgram() == nil:
		return s.image.Signal()
	}
	return syscall.SIGTERM
}

// endedWithItsChildren reports whether the SIGKILL that ended a container's first process came in good time, only
// because Linux spares such a process a stop signal that it has no handler for.
func endedWithItsChildren(record keeper.Record) bool {
	return record.IsInit() && record.KillAt != 0 && !record.Killed && record.Exit.Signal == int(syscall.SIGKILL)
}

// tellOfKill says that an instance outlasted its stop_timeout: in its report, in its own log and in the cell's.
func (in *instance) tellOfKill(report *apiv1.InstanceReport, record keeper.Record, n note) {
	timeout := record.StopTimeout
	if n.Program {
		timeout -= supervisorGrace
	}
	reason := fmt.Sprintf("did not stop within its stop_timeout of %s, and was killed by SIGKILL", timeout)
	if record.Interrupted == "" && !n.Program { // Clients of the BBS API look for a program's own wording.
		report.Reason = reason
	}
	in.log.Warn("an instance did not stop in time, and was killed", "stop_timeout", timeout)
	remark := "this instance " + reason + "; raise stop_timeout, or check that it acts on its stop_signal"
	if err := logs.Remark(in.agent.folder.logs(), in.Source, remark); err != nil {
		in.log.Warn("cannot write to the log of an instance", "error", err)
	}
}
