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

// rule is one of those of package external, with the request's arguments bound.
type rule func(external.World, *diego.Slot) external.Result

// call is a request about one index.
type call struct {
	slotKey
	// caller is nil if the request does not come from a cell.
	caller *diego.ActualLRPInstanceKey
	// ownCellError is the answer to a caller that names one of belay's cells.
	ownCellError diego.Error_Type
	// oftenRepeated says that the call mostly changes nothing, so it is tried on a snapshot before the writer is asked.
	oftenRepeated bool
	rule          rule
}

func instanceCall(r diego.InstanceRequest, ownCellError diego.Error_Type, rule rule) call {
	return call{
		slotKey:      keyOf(r.GetActualLrpKey()),
		caller:       r.GetActualLrpInstanceKey(),
		ownCellError: ownCellError,
		rule:         rule,
	}
}

// checkCaller refuses a call in the name of one of belay's own cells, and notes that any other cell is alive.
func (h *handler) checkCaller(cell string, ownCellError diego.Error_Type) error {
	if h.writer.Snapshot().Cell(cell) != nil {
		return refuse(ownCellError, "%q is one of belay's own cells, which the BBS API cannot speak for", cell)
	}
	if checkName("cell_id", cell) == nil {
		h.guest.liveness.noteCall(cell)
	}
	return nil
}

func (h *handler) apply(ctx context.Context, c call) (external.Result, error) {
	if err := h.checkCaller(c.caller.GetCellId(), c.ownCellError); err != nil {
		return external.Result{}, err
	}
	if c.oftenRepeated {
		s := h.writer.Snapshot()
		slot := slotAt(s, c.guid, c.index)
		if result := c.rule(h.guest.world(s, time.Now(), slot), slot); result.Slot == slot {
			return result, nil
		}
	}
	return state.Ask(ctx, h.writer, func(tx *state.Tx) (external.Result, error) {
		return h.guest.apply(tx, c.slotKey, c.rule), nil
	})
}

func (g *Guest) apply(tx *state.Tx, key slotKey, rule rule) external.Result {
	slot := slotAt(tx.Snapshot, key.guid, key.index)
	w := g.world(tx.Snapshot, tx.Now, slot)
	result := rule(w, slot)
	if result.Slot != slot {
		put(tx, slot, external.Converge(w, result.Slot))
	}
	return result
}

func checkInstance(key *diego.ActualLRPInstanceKey) error {
	return cmp.Or(checkName("instance_guid", key.GetInstanceGuid()), checkName("cell_id", key.GetCellId()))
}

func reportOf(r diego.RunningRequest, routable *bool) (external.Report, error) {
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

func (h *handler) lifecycle(ctx context.Context, c call) error {
	result, err := h.apply(ctx, c)
	return cmp.Or(err, asError(result.Error))
}

func (h *handler) claim(ctx context.Context, r *diego.ClaimActualLRPRequest) error {
	if err := checkInstance(r.ActualLrpInstanceKey); err != nil {
		return err
	}
	return h.lifecycle(ctx, call{
		slotKey:      slotKey{r.ProcessGuid, r.Index},
		caller:       r.ActualLrpInstanceKey,
		ownCellError: diego.Error_ActualLRPCannotBeClaimed,
		rule: func(w external.World, s *diego.Slot) external.Result {
			return external.Claim(w, s, r.ActualLrpInstanceKey)
		},
	})
}

func (h *handler) start(ctx context.Context, r *diego.StartActualLRPRequest) error {
	report, err := reportOf(r, r.Routable)
	if err != nil {
		return err
	}
	if report.Key.Domain == translate.NativeDomain {
		return refuse(diego.Error_ActualLRPCannotBeStarted,
			"only belay's own cells start instances in the domain %q", translate.NativeDomain)
	}
	c := instanceCall(r, diego.Error_ActualLRPCannotBeStarted, func(w external.World, s *diego.Slot) external.Result {
		return external.Start(w, s, report)
	})
	c.oftenRepeated = true
	return h.lifecycle(ctx, c)
}

func (h *handler) startWithoutRoutes(ctx context.Context, r *diego.StartActualLRPRequest) error {
	r.ActualLrpInternalRoutes, r.MetricTags = nil, nil
	return h.start(ctx, r)
}

func (h *handler) crash(ctx context.Context, r *diego.CrashActualLRPRequest) error {
	c := instanceCall(r, diego.Error_ActualLRPCannotBeCrashed, func(w external.World, s *diego.Slot) external.Result {
		return external.Crash(w, s, r.ActualLrpInstanceKey, r.ErrorMessage)
	})
	return h.lifecycle(ctx, c)
}

func (h *handler) fail(ctx context.Context, r *diego.FailActualLRPRequest) error {
	return h.lifecycle(ctx, call{
		slotKey: keyOf(r.ActualLrpKey),
		rule:    func(w external.World, s *diego.Slot) external.Result { return external.Fail(w, s, r.ErrorMessage) },
	})
}

func (h *handler) remove(ctx context.Context, r *diego.RemoveActualLRPRequest) error {
	return h.lifecycle(ctx, call{
		slotKey:      slotKey{r.ProcessGuid, r.Index},
		caller:       r.ActualLrpInstanceKey,
		ownCellError: diego.Error_ActualLRPCannotBeRemoved,
		rule: func(w external.World, s *diego.Slot) external.Result {
			return external.Remove(w, s, r.ActualLrpInstanceKey)
		},
	})
}

func (h *handler) retire(ctx context.Context, r *diego.RetireActualLRPRequest) error {
	key := keyOf(r.ActualLrpKey)
	return h.writer.Do(ctx, func(tx *state.Tx) error {
		if slot := tx.Slot(key.guid, key.index); slot.GetCurrent() != nil {
			h.commands.Retire(tx, slot)
			return nil
		}
		// A refusal changes nothing, so there is nothing that the error would take back.
		result := h.guest.apply(tx, key, func(_ external.World, s *diego.Slot) external.Result {
			return external.Retire(s)
		})
		return asError(result.Error)
	})
}
