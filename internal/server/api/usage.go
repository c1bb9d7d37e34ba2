package api

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

const (
	// usageTimeout is the most that asking for usage adds to a call.
	usageTimeout = 800 * time.Millisecond
	// usageCacheTime is how long a cell's answer is used again, and usageRetryPause how long one that gave none is left
	// alone.
	usageCacheTime  = time.Second
	usageRetryPause = 5 * time.Second
	// fanOut bounds the machines that one call asks at once.
	fanOut = 512
)

// usages keeps each cell's last answer, so that polling costs a cell one call a second however many poll.
type usages struct {
	mu    sync.Mutex
	cells map[string]cellUsage
}

type cellUsage struct {
	until time.Time
	// instances is nil if the cell did not answer. It holds nil for one that the cell was asked about in vain.
	instances map[string]*apiv1.Usage
}

func (u cellUsage) answers(ids []string) bool {
	for _, id := range ids {
		if _, has := u.instances[id]; !has && u.instances != nil {
			return false
		}
	}
	return !u.until.IsZero()
}

// usageOf asks the cells what some instances use, and gives that by ID. It leaves out what is not answered in time,
// and never fails.
func (s *service) usageOf(ctx context.Context, instances []*model.Instance) map[string]*apiv1.Usage {
	wanted := map[string][]string{}
	for _, instance := range instances {
		if instance.Pid != 0 && instance.Assigned() {
			wanted[instance.Cell] = append(wanted[instance.Cell], instance.Id)
		}
	}
	s.usages.mu.Lock()
	now := time.Now()
	maps.DeleteFunc(s.usages.cells, func(_ string, u cellUsage) bool { return now.After(u.until) })
	known := maps.Clone(s.usages.cells)
	s.usages.mu.Unlock()

	deadline, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(fanOut)
	for cell, ids := range wanted {
		if known[cell].answers(ids) || s.writer.Snapshot().Cell(cell).GetLost() || deadline.Err() != nil {
			continue
		}
		group.Go(func() error {
			s.askUsage(deadline, cell, ids)
			return nil
		})
	}
	_ = group.Wait() // None fails.

	s.usages.mu.Lock()
	maps.Copy(known, s.usages.cells)
	s.usages.mu.Unlock()
	all := map[string]*apiv1.Usage{}
	for cell, ids := range wanted {
		for _, id := range ids {
			if usage := known[cell].instances[id]; usage != nil {
				all[id] = usage
			}
		}
	}
	return all
}

func (s *service) askUsage(ctx context.Context, cell string, ids []string) {
	began := time.Now()
	answer, err := s.relay.ask(ctx, cellLine(cell), &apiv1.Call{Kind: &apiv1.Call_Usage{Usage: &apiv1.UsageCall{}}})
	known := cellUsage{until: time.Now().Add(usageCacheTime)}
	switch {
	case err == nil:
		known.instances = map[string]*apiv1.Usage{}
		for _, id := range ids {
			known.instances[id] = nil
		}
		maps.Copy(known.instances, answer.GetUsage().GetInstances())
	case time.Since(began) > usageTimeout*3/4:
		known.until = time.Now().Add(usageRetryPause)
	case ctx.Err() != nil:
		return // It had no fair chance.
	}
	s.usages.mu.Lock()
	defer s.usages.mu.Unlock()
	s.usages.cells[cell] = known
}
