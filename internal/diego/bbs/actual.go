package bbs

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/external"
	"github.com/belay-run/belay/internal/diego/translate"
	"github.com/belay-run/belay/internal/server/state"
)

// maxReportBytes bounds what a cell can have stored for one instance.
const maxReportBytes = 256 << 10

type slotKey struct {
	guid  string
	index int32
}

func keyOf(key *diego.ActualLRPKey) slotKey { return slotKey{key.GetProcessGuid(), key.GetIndex()} }

// call is a request about one index.
type call struct {
	slotKey
	// caller is nil if no cell is speaking.
	caller *diego.ActualLRPInstanceKey
	// impostor is the error for a caller that names one of belay's cells.
	impostor diego.Error_Type
	// routine says that the call mostly repeats itself, so a snapshot is asked before the writer.
	routine bool
	rule    func(external.World, *diego.Slot) external.Answer
}

// admit refuses to hear belay's own cells through this API, and notes the sign of life of any other.
func (h *handler) admit(cell string, impostor diego.Error_Type) error {
	if h.writer.Snapshot().Cell(cell) != nil {
		return refuse(impostor, "%q is one of belay's own cells, which the BBS API cannot speak for", cell)
	}
	if checkName("cell_id", cell) == nil {
		h.guest.contacts.hear(cell)
	}
	return nil
}

func (h *handler) apply(ctx context.Context, c call) (external.Answer, error) {
	if err := h.admit(c.caller.GetCellId(), c.impostor); err != nil {
		return external.Answer{}, err
	}
	if c.routine {
		s := h.writer.Snapshot()
		slot := slotAt(s, c.guid, c.index)
		if answer := c.rule(h.guest.world(s, time.Now(), slot), slot); answer.Slot == slot {
			return answer, nil
		}
	}
	return state.Ask(ctx, h.writer, func(tx *state.Tx) (external.Answer, error) {
		return h.guest.apply(tx, c.slotKey, c.rule), nil
	})
}

func (g *Guest) apply(
	tx *state.Tx, key slotKey, rule func(external.World, *diego.Slot) external.Answer,
) external.Answer {
	slot := slotAt(tx.Snapshot, key.guid, key.index)
	w := g.world(tx.Snapshot, tx.Now, slot)
	answer := rule(w, slot)
	if answer.Slot != slot {
		put(tx, slot, external.Converge(w, answer.Slot))
	}
	return answer
}

func (h *handler) lifecycle(ctx context.Context, c call) (*diego.ActualLRPLifecycleResponse, error) {
	answer, err := h.apply(ctx, c)
	return &diego.ActualLRPLifecycleResponse{Error: answer.Error}, err
}

func (h *handler) evacuation(ctx context.Context, c call) (*diego.EvacuationResponse, error) {
	if c.guid == "" || c.caller == nil {
		return nil, refuse(diego.Error_InvalidRequest,
			"the request needs both actual_lrp_key and actual_lrp_instance_key")
	}
	c.impostor = diego.Error_InvalidRequest
	answer, err := h.apply(ctx, c)
	return &diego.EvacuationResponse{Error: answer.Error, KeepContainer: answer.Keep}, err
}

// keepContainer is the safe answer to a draining cell whose report could not be taken.
func keepContainer(e *diego.Error) proto.Message {
	return &diego.EvacuationResponse{Error: e, KeepContainer: true}
}

func checkInstance(key *diego.ActualLRPInstanceKey) error {
	return cmp.Or(checkName("instance_guid", key.GetInstanceGuid()), checkName("cell_id", key.GetCellId()))
}

// runningRequest is what a start and a running evacuation have in common.
type runningRequest interface {
	proto.Message
	GetActualLrpKey() *diego.ActualLRPKey
	GetActualLrpInstanceKey() *diego.ActualLRPInstanceKey
	GetActualLrpNetInfo() *diego.ActualLRPNetInfo
	GetActualLrpInternalRoutes() []*diego.ActualLRPInternalRoute
	GetMetricTags() map[string]string
	GetAvailabilityZone() string
}

func reportOf(r runningRequest, routable *bool) (external.Report, error) {
	key := r.GetActualLrpKey()
	report := external.Report{
		Key:            key,
		Instance:       r.GetActualLrpInstanceKey(),
		NetInfo:        cmp.Or(r.GetActualLrpNetInfo(), &diego.ActualLRPNetInfo{}),
		InternalRoutes: r.GetActualLrpInternalRoutes(),
		MetricTags:     r.GetMetricTags(),
		Zone:           r.GetAvailabilityZone(),
		Routable:       routable == nil || *routable,
	}
	if proto.Size(r) > maxReportBytes {
		return report, refuse(diego.Error_InvalidRequest, "the report of an instance may have at most %d KiB",
			maxReportBytes>>10)
	}
	return report, cmp.Or(checkName("process_guid", key.GetProcessGuid()), checkName("domain", key.GetDomain()),
		checkInstance(report.Instance))
}

func (h *handler) claim(
	ctx context.Context, r *diego.ClaimActualLRPRequest,
) (*diego.ActualLRPLifecycleResponse, error) {
	if err := checkInstance(r.ActualLrpInstanceKey); err != nil {
		return nil, err
	}
	return h.lifecycle(ctx, call{
		slotKey:  slotKey{r.ProcessGuid, r.Index},
		caller:   r.ActualLrpInstanceKey,
		impostor: diego.Error_ActualLRPCannotBeClaimed,
		rule: func(w external.World, s *diego.Slot) external.Answer {
			return external.Claim(w, s, r.ActualLrpInstanceKey)
		},
	})
}

func (h *handler) start(
	ctx context.Context, r *diego.StartActualLRPRequest,
) (*diego.ActualLRPLifecycleResponse, error) {
	report, err := reportOf(r, r.Routable)
	if err != nil {
		return nil, err
	}
	if report.Key.Domain == translate.NativeDomain {
		return nil, refuse(diego.Error_ActualLRPCannotBeStarted,
			"only belay's own cells start instances in the domain %q", translate.NativeDomain)
	}
	return h.lifecycle(ctx, call{
		slotKey:  keyOf(report.Key),
		caller:   report.Instance,
		impostor: diego.Error_ActualLRPCannotBeStarted,
		routine:  true,
		rule:     func(w external.World, s *diego.Slot) external.Answer { return external.Start(w, s, report) },
	})
}

func (h *handler) startWithoutRoutes(
	ctx context.Context, r *diego.StartActualLRPRequest,
) (*diego.ActualLRPLifecycleResponse, error) {
	r.ActualLrpInternalRoutes, r.MetricTags = nil, nil
	return h.start(ctx, r)
}

func (h *handler) crash(
	ctx context.Context, r *diego.CrashActualLRPRequest,
) (*diego.ActualLRPLifecycleResponse, error) {
	return h.lifecycle(ctx, call{
		slotKey: keyOf(r.ActualLrpKey), caller: r.ActualLrpInstanceKey, impostor: diego.Error_ActualLRPCannotBeCrashed,
		rule: func(w external.World, s *diego.Slot) external.Answer {
			return external.Crash(w, s, r.ActualLrpInstanceKey, r.ErrorMessage)
		},
	})
}

func (h *handler) fail(ctx context.Context, r *diego.FailActualLRPRequest) (*diego.ActualLRPLifecycleResponse, error) {
	return h.lifecycle(ctx, call{
		slotKey: keyOf(r.ActualLrpKey),
		rule:    func(w external.World, s *diego.Slot) external.Answer { return external.Fail(w, s, r.ErrorMessage) },
	})
}

func (h *handler) remove(
	ctx context.Context, r *diego.RemoveActualLRPRequest,
) (*diego.ActualLRPLifecycleResponse, error) {
	return h.lifecycle(ctx, call{
		slotKey:  slotKey{r.ProcessGuid, r.Index},
		caller:   r.ActualLrpInstanceKey,
		impostor: diego.Error_ActualLRPCannotBeRemoved,
		rule: func(w external.World, s *diego.Slot) external.Answer {
			return external.Remove(w, s, r.ActualLrpInstanceKey)
		},
	})
}

func (h *handler) retire(
	ctx context.Context, r *diego.RetireActualLRPRequest,
) (*diego.ActualLRPLifecycleResponse, error) {
	key := keyOf(r.ActualLrpKey)
	return state.Ask(ctx, h.writer, func(tx *state.Tx) (*diego.ActualLRPLifecycleResponse, error) {
		if slot := tx.Slot(key.guid, key.index); slot.GetCurrent() != nil {
			h.control.Retire(tx, slot)
			return &diego.ActualLRPLifecycleResponse{}, nil
		}
		answer := h.guest.apply(tx, key, func(_ external.World, s *diego.Slot) external.Answer {
			return external.Retire(s)
		})
		return &diego.ActualLRPLifecycleResponse{Error: answer.Error}, nil
	})
}

func (h *handler) removeEvacuating(
	ctx context.Context, r *diego.RemoveEvacuatingActualLRPRequest,
) (*diego.RemoveEvacuatingActualLRPResponse, error) {
	response, err := h.evacuation(ctx, call{
		slotKey: keyOf(r.ActualLrpKey), caller: r.ActualLrpInstanceKey,
		rule: func(_ external.World, s *diego.Slot) external.Answer {
			return external.RemoveEvacuating(s, r.ActualLrpInstanceKey)
		},
	})
	return &diego.RemoveEvacuatingActualLRPResponse{Error: response.GetError()}, err
}

func (h *handler) evacuateClaimed(
	ctx context.Context, r *diego.EvacuateClaimedActualLRPRequest,
) (*diego.EvacuationResponse, error) {
	return h.evacuation(ctx, call{
		slotKey: keyOf(r.ActualLrpKey), caller: r.ActualLrpInstanceKey,
		rule: func(w external.World, s *diego.Slot) external.Answer {
			return external.EvacuateClaimed(w, s, r.ActualLrpInstanceKey)
		},
	})
}

func (h *handler) evacuateCrashed(
	ctx context.Context, r *diego.EvacuateCrashedActualLRPRequest,
) (*diego.EvacuationResponse, error) {
	return h.evacuation(ctx, call{
		slotKey: keyOf(r.ActualLrpKey), caller: r.ActualLrpInstanceKey,
		rule: func(w external.World, s *diego.Slot) external.Answer {
			return external.EvacuateCrashed(w, s, r.ActualLrpInstanceKey, r.ErrorMessage)
		},
	})
}

func (h *handler) evacuateStopped(
	ctx context.Context, r *diego.EvacuateStoppedActualLRPRequest,
) (*diego.EvacuationResponse, error) {
	return h.evacuation(ctx, call{
		slotKey: keyOf(r.ActualLrpKey), caller: r.ActualLrpInstanceKey,
		rule: func(_ external.World, s *diego.Slot) external.Answer {
			return external.EvacuateStopped(s, r.ActualLrpInstanceKey)
		},
	})
}

func (h *handler) evacuateRunning(
	ctx context.Context, r *diego.EvacuateRunningActualLRPRequest,
) (*diego.EvacuationResponse, error) {
	report, err := reportOf(r, r.Routable)
	if err := cmp.Or(err, checkDomain(report.Key.GetDomain())); err != nil {
		return nil, err
	}
	return h.evacuation(ctx, call{
		slotKey: keyOf(report.Key), caller: report.Instance, routine: true,
		rule: func(w external.World, s *diego.Slot) external.Answer { return external.EvacuateRunning(w, s, report) },
	})
}

func (h *handler) evacuateRunningWithoutRoutes(
	ctx context.Context, r *diego.EvacuateRunningActualLRPRequest,
) (*diego.EvacuationResponse, error) {
	r.ActualLrpInternalRoutes, r.MetricTags = nil, nil
	return h.evacuateRunning(ctx, r)
}
