// Package bbs measures Diego's API on PostgreSQL. Each figure is given against the same run's pings, which are
// what a call costs this machine when the server has nothing to do, so that it carries over to other machines.
package bbs

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay-run/belay/bench/rig"
)

const (
	callers  = 32
	listings = 5
)

// Part adds its flags, and returns what runs it.
func Part(flags *flag.FlagSet) func(context.Context, rig.Rig) error {
	rounds := flags.Int("bbs-rounds", 3, "how often bbs measures, each time on a new database; it reports the medians")
	return func(ctx context.Context, r rig.Rig) error {
		if *rounds < 1 {
			return errors.New("-bbs-rounds must be at least 1")
		}
		var all [][]cost
		for range *rounds {
			costs, err := round(ctx, r)
			if err != nil {
				return err
			}
			all = append(all, costs)
		}
		report(r, all)
		return nil
	}
}

// step is one kind of work, done a number of times.
type step struct {
	name           string
	times, callers int
	do             func(c *client, ctx context.Context, i int) error
	// published is the real BBS's figure, which this program does not measure.
	published string
}

// Each step needs the state that those before it leave. The last is the yardstick.
var steps = []step{
	{"desires of 10 instances", lrps, callers, (*client).desire, "1.2%"},
	{"claim and start pairs", instances, callers, (*client).claimAndStart, "5.5%"},
	{"unchanged starts", instances, callers, (*client).start, "13%"},
	{"listings of 10,000", listings, 1, (*client).list, "1600 pings"},
	{"pings", 20_000, callers, (*client).ping, ""},
}

// cost is what doing a step once takes, on average.
type cost struct {
	wall time.Duration
	cpu  usage
}

// usage is the processor time of the client, the server and PostgreSQL.
type usage [3]time.Duration

func round(ctx context.Context, r rig.Rig) (costs []cost, err error) {
	s := new(site)
	defer func() { err = errors.Join(err, s.stop(ctx)) }()
	if err := s.start(ctx, r); err != nil {
		return nil, err
	}
	for _, step := range steps {
		cost, err := step.measure(ctx, s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", step.name, err)
		}
		costs = append(costs, cost)
	}
	return costs, nil
}

func (s step) measure(ctx context.Context, site *site) (cost, error) {
	before, err := site.usage()
	if err != nil {
		return cost{}, err
	}
	began := time.Now()
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range s.callers {
		group.Go(func() error {
			for i := int(next.Add(1)); i <= s.times; i = int(next.Add(1)) {
				if err := s.do(site.client, ctx, i-1); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return cost{}, err
	}
	c := cost{wall: time.Since(began) / time.Duration(s.times)}
	after, err := site.usage()
	for i := range after {
		c.cpu[i] = (after[i] - before[i]) / time.Duration(s.times)
	}
	return c, err
}

func report(r rig.Rig, rounds [][]cost) {
	const row = "%-24s %9s %12s %18s %9s %9s %11s"
	r.Printf("\nThe BBS API on PostgreSQL, with %d callers over mutual TLS. The last three are µs of CPU for each.",
		callers)
	r.Printf(row, "", "a second", "to pings", "real BBS (quoted)", "client", "server", "PostgreSQL")
	for i, step := range steps {
		median := func(figure func(c, ping cost) float64) float64 {
			var figures []float64
			for _, costs := range rounds {
				figures = append(figures, figure(costs[i], costs[len(costs)-1]))
			}
			return rig.Median(figures)
		}
		cpu := func(who int) string {
			return fmt.Sprintf("%.0f", median(func(c, _ cost) float64 { return c.cpu[who].Seconds() * 1e6 }))
		}
		pings := median(func(c, ping cost) float64 { return c.wall.Seconds() / ping.wall.Seconds() })
		ratio := fmt.Sprintf("%.1f%%", 100/pings)
		if step.callers == 1 {
			ratio = fmt.Sprintf("%.0f pings", pings)
		}
		rate := median(func(c, _ cost) float64 { return 1 / c.wall.Seconds() })
		r.Printf(row, step.name, fmt.Sprintf("%.0f", rate), ratio, step.published, cpu(0), cpu(1), cpu(2))
	}
}
