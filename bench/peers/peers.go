// Package peers measures belay beside Nomad, Traefik and nginx. A trial measures one of them once, in a sandbox
// of its own. A round has a trial of each, and the figures are the medians of the rounds.
package peers

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/bench/rig"
)

// measure is what some subjects are compared in.
type measure struct {
	// subjects has belay first.
	subjects []string
	// tools are the programs that every trial needs.
	tools []string
	take  func(context.Context, trial) (figures, error)
	rows  []row
}

var measures = map[string]measure{
	"router":    {[]string{"belay", "traefik", "nginx"}, []string{"nginx", "wrk"}, measureRouter, routerRows},
	"instances": {[]string{"belay", "nomad", "bare"}, nil, measureInstances, instanceRows},
}

// trial is all that a sandbox is told.
type trial struct {
	Measure, Subject string
	Belay, App, Dir  string
	Instances, Kills int
	Load             time.Duration
	// Cgroups says which cgroup stands in for each mounted hierarchy.
	Cgroups map[string]string
}

// figures are a trial's results, by the name of their row.
type figures map[string]float64

type options struct {
	measures, without string
	rounds            int
	trial             trial
}

// Part adds its flags, and returns what runs it. In a sandbox's first process, it runs the trial and exits.
func Part(flags *flag.FlagSet) func(context.Context, rig.Rig) error {
	if order, sandboxed := os.LookupEnv(trialVariable); sandboxed {
		os.Exit(sandboxMain(order))
	}
	var o options
	flags.StringVar(&o.measures, "peers.measures", "router,instances",
		"what to measure: router, and instances (their start, restart and memory)")
	flags.StringVar(&o.without, "peers.without", "", "the peers to leave out, such as nomad,nginx")
	flags.IntVar(&o.rounds, "peers.rounds", 5, "the rounds of each measure")
	flags.DurationVar(&o.trial.Load, "peers.load", 2*time.Second,
		"the length of each load on a router, in whole seconds")
	flags.IntVar(&o.trial.Instances, "peers.instances", 50, "the instances to start at once")
	flags.IntVar(&o.trial.Kills, "peers.kills", 5, "the instances to kill in each round")
	return o.run
}

func (o *options) check() error {
	for name := range strings.SplitSeq(o.measures, ",") {
		if _, known := measures[name]; !known {
			return fmt.Errorf("there is no measure %q; -peers.measures takes router and instances", name)
		}
	}
	for name := range strings.SplitSeq(o.without, ",") {
		if !slices.Contains([]string{"", "traefik", "nginx", "nomad", "bare"}, name) {
			return fmt.Errorf("there is no peer %q; -peers.without takes traefik, nginx, nomad and bare", name)
		}
	}
	switch t := o.trial; {
	case min(o.rounds, t.Instances, t.Kills) < 1:
		return errors.New("-peers.rounds, -peers.instances and -peers.kills must be at least 1")
	case t.Load < time.Second || t.Load%time.Second != 0:
		return errors.New("-peers.load must be a whole number of seconds, and at least 1s")
	case os.Geteuid() != 0:
		return errors.New("it needs root, to give each program namespaces of its own")
	}
	return nil
}

func (o *options) run(ctx context.Context, r rig.Rig) error {
	if err := o.check(); err != nil {
		return err
	}
	t := o.trial
	t.Belay, t.App = r.Belay, r.App
	for t.Measure = range strings.SplitSeq(o.measures, ",") {
		m := measures[t.Measure]
		if slices.ContainsFunc(m.tools, func(tool string) bool { return missing(r, tool, "the measure "+t.Measure) }) {
			continue
		}
		subjects := slices.DeleteFunc(slices.Clone(m.subjects), func(s string) bool {
			return slices.Contains(strings.Split(o.without, ","), s) ||
				s != "belay" && s != "bare" && missing(r, s, "it")
		})
		taken := results{}
		for round := range o.rounds {
			for i := range subjects {
				t.Subject = subjects[(round+i)%len(subjects)] // Each round begins with another.
				f, err := runSandboxed(ctx, t, r.Dir)
				if err != nil {
					return fmt.Errorf("%s of %s: %w", t.Measure, t.Subject, err)
				}
				taken.add(t.Subject, f)
			}
		}
		r.Printf("\n%s: medians of %d rounds, with the least and the most", t.Measure, o.rounds)
		if err := taken.print(r.Out, subjects, m.rows); err != nil {
			return err
		}
	}
	return nil
}

// missing reports whether a program is missing, and says what is skipped for that.
func missing(r rig.Rig, program, skipped string) bool {
	_, err := exec.LookPath(program)
	if err != nil {
		r.Printf("%s is not in PATH, so %s is skipped. To get it: PATH=$(scripts/peers):$PATH", program, skipped)
	}
	return err != nil
}
