package router

import (
	"context"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/platform/vitals"
)

// callQueue bounds the calls that wait. Any beyond it get no answer.
const callQueue = 4

// answerCalls answers the questions of `belay doctor`, until ctx ends.
func (s *syncer) answerCalls(ctx context.Context) {
	for {
		select {
		case call := <-s.calls:
			if call.GetVitals() != nil {
				s.answer(ctx, call.GetId(), vitals.Collect(ctx, call.GetVitals(), s.Dir))
			}
		case <-ctx.Done():
			return
		}
	}
}

// answer leaves any failure for the server to notice.
func (s *syncer) answer(ctx context.Context, id string, v *apiv1.Vitals) {
	ctx, cancel := context.WithTimeout(ctx, client.CallTimeout)
	defer cancel()
	stream, err := s.Client.Cells.Answer(ctx)
	if err != nil {
		return
	}
	defer stream.CloseResponse() //nolint:errcheck // The answer has gone by then.
	_ = stream.Send(&apiv1.AnswerRequest{Message: &apiv1.AnswerRequest_Call{Call: id}})
	_ = stream.Send(&apiv1.AnswerRequest{Message: &apiv1.AnswerRequest_Vitals{Vitals: v}})
	_ = stream.CloseRequest()
	_, _ = stream.Receive() // It returns when the server has passed the answer on.
}
