package bbs

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/external"
)

// keepContainer is the safe answer to a draining cell whose report could not be taken.
func keepContainer(e *diego.Error) proto.Message {
	return &diego.EvacuationResponse{Error: e, KeepContainer: true}
}

func evacuationCall(r diego.InstanceRequest, rule rule) call {
	return instanceCall(r, diego.Error_InvalidRequest, rule)
}

func (h *handler) evacuation(ctx context.Context, c call) (proto.Message, error) {
	result, err := h.apply(ctx, c)
	return &diego.EvacuationResponse{Error: result.Error, KeepContainer: result.Keep}, err
}

func (h *handler) removeEvacuating(ctx context.Context, r *diego.RemoveEvacuatingActualLRPRequest) error {
	return h.lifecycle(ctx, evacuationCall(r, func(_ external.World, s *diego.Slot) external.Result {
		return external.RemoveEvacuating(s, r.ActualLrpInstanceKey)
	}))
}

func (h *handler) evacuateCrashed(ctx context.Context, r *diego.EvacuateCrashedActualLRPRequest) error {
	return h.lifecycle(ctx, evacuationCall(r, func(w external.World, s *diego.Slot) external.Result {
		return external.EvacuateCrashed(w, s, r.ActualLrpInstanceKey, r.ErrorMessage)
	}))
}

func (h *handler) evacuateStopped(ctx context.Context, r *diego.EvacuateStoppedActualLRPRequest) error {
	return h.lifecycle(ctx, evacuationCall(r, func(_ external.World, s *diego.Slot) external.Result {
		return external.EvacuateStopped(s, r.ActualLrpInstanceKey)
	}))
}

func (h *handler) evacuateClaimed(
	ctx context.Context, r *diego.EvacuateClaimedActualLRPRequest,
) (proto.Message, error) {
	return h.evacuation(ctx, evacuationCall(r, func(w external.World, s *diego.Slot) external.Result {
		return external.EvacuateClaimed(w, s, r.ActualLrpInstanceKey)
	}))
}

func (h *handler) evacuateRunning(
	ctx context.Context, r *diego.EvacuateRunningActualLRPRequest,
) (proto.Message, error) {
	report, err := reportOf(r, r.Routable)
	if err := cmp.Or(err, checkDomain(report.Key.GetDomain())); err != nil {
		return nil, err
	}
	c := evacuationCall(r, func(w external.World, s *diego.Slot) external.Result {
		return external.EvacuateRunning(w, s, report)
	})
	c.oftenRepeated = true
	return h.evacuation(ctx, c)
}

func (h *handler) evacuateRunningWithoutRoutes(
	ctx context.Context, r *diego.EvacuateRunningActualLRPRequest,
) (proto.Message, error) {
	r.ActualLrpInternalRoutes, r.MetricTags = nil, nil
	return h.evacuateRunning(ctx, r)
}
