package control

import (
	"slices"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

const (
	// A series that would have more spans than mostSpans joins them in pairs.
	firstSpan = 250 * time.Millisecond
	mostSpans = 240
	// confirmEvery is the longest that a live router keeps its counts to itself.
	confirmEvery = 2 * time.Second
	// A router's first reading for a new leader may have been held up by the failover, and its next then has all
	// the requests since. backlog is how long the counts are left out for that.
	backlog = 2 * confirmEvery
)

// Traffic is what the routers have counted for an operation, over time since it began.
type Traffic struct {
	// Served and Failed say how many requests ended in each span. Those at the end that had none are left out.
	Span           time.Duration
	Served, Failed []float32
	// The counts are whole between From and Through.
	From, Through time.Duration
	// Lost says that the operation began in an earlier term, which took its counts along.
	Lost bool
}

// add spreads requests evenly over the time in which they were counted.
func (t *Traffic) add(from, to time.Duration, served, failed uint64) {
	for to/t.Span >= mostSpans {
		t.Span, t.Served, t.Failed = 2*t.Span, joinPairs(t.Served), joinPairs(t.Failed)
	}
	if served+failed == 0 {
		return
	}
	for len(t.Served) <= int(to/t.Span) {
		t.Served, t.Failed = append(t.Served, 0), append(t.Failed, 0)
	}
	from = min(from, to)
	for start := from.Truncate(t.Span); start <= to; start += t.Span {
		i, share := start/t.Span, float32(1)
		if to > from {
			share = float32(min(to, start+t.Span)-max(from, start)) / float32(to-from)
		}
		t.Served[i] += share * float32(served)
		t.Failed[i] += share * float32(failed)
	}
}

func joinPairs(counts []float32) []float32 {
	joined := make([]float32, (len(counts)+1)/2)
	for i, count := range counts {
		joined[i/2] += count
	}
	return joined
}

// traffic has a series for each stored operation that routers have counted for in this term. The writer's
// goroutine adds to it, and any may read.
type traffic struct {
	mu sync.Mutex
	// inherited is the last event of earlier terms.
	inherited uint64
	series    map[uint64]*series
}

type series struct {
	Traffic
	// routers is how many have counted.
	routers int
}

func (t *traffic) reset(inherited uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inherited, t.series = inherited, map[uint64]*series{}
}

// reading is a router's count, and when it came.
type reading struct {
	Count
	at time.Time
}

// note takes in what one router has counted between two readings. First says that the earlier had no count.
func (t *traffic) note(op *model.Operation, last, now reading, first bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	since := func(at time.Time) time.Duration { return max(0, at.Sub(op.StartedAt.AsTime())) }
	s := t.series[op.Id]
	if s == nil {
		s = &series{Traffic: Traffic{Span: firstSpan, Lost: op.Id <= t.inherited}}
		t.series[op.Id] = s
		if s.Lost {
			s.From = since(now.at) + backlog
		}
	}
	if first {
		s.routers++
	}
	s.Through = max(s.Through, since(now.at))
	// Nobody knows when the requests were that a router had counted for an earlier leader.
	if first && s.Lost || now.Served < last.Served || now.Failed < last.Failed {
		return
	}
	s.add(since(last.at), since(now.at), now.Served-last.Served, now.Failed-last.Failed)
}

func (t *traffic) drop(operation uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.series, operation)
}

// Traffic returns an operation's counts so far. Any goroutine may call it.
func (c *Controller) Traffic(op *model.Operation) Traffic {
	c.traffic.mu.Lock()
	defer c.traffic.mu.Unlock()
	s := c.traffic.series[op.Id]
	if s == nil {
		return Traffic{Span: firstSpan, Lost: op.Id <= c.traffic.inherited}
	}
	t := s.Traffic
	t.Served, t.Failed = slices.Clone(t.Served), slices.Clone(t.Failed)
	// A span that is cut short, at either end, would keep all of its requests and so show too high a rate.
	t.From = (t.From + t.Span - 1).Truncate(t.Span)
	before := min(int(t.From/t.Span), len(t.Served))
	clear(t.Served[:before])
	clear(t.Failed[:before])
	if op.Running() && s.routers > 1 {
		t.Through = (t.Through - confirmEvery).Truncate(t.Span) // The others have yet to say what they counted since.
	}
	t.Through = max(t.From, t.Through)
	return t
}
