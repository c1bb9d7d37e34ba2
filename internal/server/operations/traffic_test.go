package operations

import (
	"math"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

func TestTrafficIsSpreadOverTimeAndStaysBounded(t *testing.T) {
	began := time.Unix(1000, 0)
	at := func(d time.Duration, served uint64) reading { return reading{Count{Served: served}, began.Add(d)} }
	inherited := &model.Operation{Id: 5, StartedAt: timestamppb.New(began)}
	own := &model.Operation{Id: 6, StartedAt: timestamppb.New(began)}
	var c Tracker
	c.Reset(inherited.Id)
	for _, op := range []*model.Operation{inherited, own} {
		c.addReading(op, at(-time.Second, 0), at(500*time.Millisecond, 10), true)
		c.addReading(op, at(500*time.Millisecond, 10), at(time.Second, 50), false)
	}
	if got := c.Traffic(own); got.Lost || !slices.Equal(got.Served, []float32{5, 5, 20, 20, 0}) {
		t.Errorf("this term's operation has %+v", got)
	}
	// The 40 piled up during the failover.
	c.addReading(inherited, at(time.Second, 50), at(5*time.Second, 66), false)
	if got := c.Traffic(inherited); !got.Lost || got.From != 4500*time.Millisecond ||
		!slices.Equal(got.Served, append(make([]float32, 18), 1, 1, 0)) {
		t.Errorf("an earlier term's operation has %+v", got)
	}

	c.addReading(own, at(time.Second, 50), at(24*time.Hour, 1000), false)
	got, sum := c.Traffic(own), 0.0
	for _, n := range got.Served {
		sum += float64(n)
	}
	if len(got.Served) > maxSpans || math.Round(sum) != 1000 {
		t.Errorf("after a day, %d spans have %f requests", len(got.Served), sum)
	}
}

func TestTrafficThatWaitsForOtherRoutersEndsWithAWholeSpan(t *testing.T) {
	began := time.Unix(1000, 0)
	op := &model.Operation{
		Id:        1,
		State:     model.OperationState_OPERATION_STATE_RUNNING,
		StartedAt: timestamppb.New(began),
	}
	var c Tracker
	c.Reset(0)
	for range 2 {
		c.addReading(op, reading{at: began}, reading{Count{Served: 310}, began.Add(3100 * time.Millisecond)}, true)
	}
	got, sum := c.Traffic(op), 0.0
	for i := 0; time.Duration(i)*got.Span < got.Through; i++ {
		sum += float64(got.Served[i])
	}
	if rate := sum / got.Through.Seconds(); math.Round(rate) != 200 {
		t.Errorf("two routers at 100 a second each make %.1f through %v", rate, got.Through)
	}
}
