package cell

import (
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/cell/usage"
	"github.com/belay-run/belay/internal/platform/metrics"
)

// counters is what an agent has counted since its start.
type counters struct {
	starts, exits, oomKills atomic.Uint64
	// contact is the process.Uptime of the last report that a server acknowledged, or of the start.
	contact atomic.Int64
}

func (c *counters) recordContact() { c.contact.Store(int64(process.Uptime())) }

func (a *agent) collect(s *metrics.Scrape) {
	c := &a.counters
	s.Counter("belay_cell_starts_total", "Instances and tasks that were spawned.").Put(float64(c.starts.Load()))
	s.Counter("belay_cell_exits_total",
		"Instances and tasks whose processes ended, asked or not.").Put(float64(c.exits.Load()))
	s.Counter("belay_cell_oom_kills_total",
		"Instances and tasks that were killed at their memory limit.").Put(float64(c.oomKills.Load()))
	s.Gauge("belay_cell_contact_age_seconds", "Time since a server last acknowledged a report, or since the start.").
		Put((process.Uptime() - time.Duration(c.contact.Load())).Seconds())
	s.Gauge("belay_cell_containers_available",
		"Whether the cell can start containers.").PutBool(a.abilities.Load().GetContainers())

	var memory int64
	var ports int
	var ready int
	for _, report := range a.reports.all() {
		memory += report.GetHolding().GetMemory()
		ports += len(report.GetHolding().GetPorts())
		if report.GetCondition() == apiv1.Condition_CONDITION_READY {
			ready++
		}
	}
	s.Gauge("belay_cell_ready_instances", "Instances that pass their ready check.").Put(float64(ready))
	s.Gauge("belay_cell_memory_capacity_bytes", "The memory on offer.").Put(float64(a.Memory))
	s.Gauge("belay_cell_memory_reserved_bytes",
		"The memory that running instances and tasks reserve.").Put(float64(memory))
	s.Gauge("belay_cell_ports_capacity", "The ports on offer.").Put(float64(a.LastPort - a.FirstPort + 1))
	s.Gauge("belay_cell_ports_used", "The ports of running instances.").Put(float64(ports))
	a.collectUsage(s)
}

func (a *agent) collectUsage(s *metrics.Scrape) {
	totals, err := a.meter.ByApp()
	if err != nil {
		a.Log.Warn("the metrics lack the apps' CPU and memory", "error", err)
		return
	}
	running := s.Gauge("belay_cell_app_instances", "An app's instances and tasks that run on the cell.", "app")
	resident := s.Gauge("belay_cell_app_memory_bytes", "The memory that they use.", "app")
	cpu := s.Counter("belay_cell_app_cpu_seconds_total", "The CPU time that they have used.", "app")
	for app, total := range totals {
		running.Put(float64(total.Instances), app)
		resident.Put(float64(total.Memory), app)
		cpu.Put(total.CPU.Seconds(), app)
	}
}

// running lists the instances to measure. It leaves out those that a starting agent has yet to adopt, since it
// cannot tell their apps.
func (a *agent) running() (all []usage.Instance) {
	records := a.keeper.Records()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range records {
		if in := a.instances[r.Instance]; in != nil && !r.Ended && r.Leader.PID != 0 {
			all = append(all, usage.Instance{Record: r, CountsFor: in.countsFor})
		}
	}
	return all
}
