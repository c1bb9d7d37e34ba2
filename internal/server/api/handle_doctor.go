package api

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/hold"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/vitals"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	// vitalsTimeout is for one machine, and examineTimeout for all.
	vitalsTimeout  = 6 * time.Second
	examineTimeout = 12 * time.Second
	// neighbours is how many cells each cell tries to reach. Routers try more, up to routerProbes among them all.
	neighbours   = 8
	routerProbes = 20_000
	maxUnreached = 100
)

// ServerReports describes the servers, the leader first, and the database if it is PostgreSQL.
type ServerReports func(context.Context) ([]*apiv1.Examined, *apiv1.Database)

// machinePart is a machine's cell or router, which can be asked for its vitals.
type machinePart struct {
	*apiv1.Examined
	line line
}

func (s *service) Examine(ctx context.Context, r *apiv1.ExamineRequest) (*apiv1.ExamineResponse, error) {
	response := &apiv1.ExamineResponse{Clock: &apiv1.Clock{Asked: timestamppb.Now()}}
	defer func() { response.Clock.Answered = timestamppb.Now() }()
	if r.Brief {
		return response, nil
	}
	// One at a time bounds the connections that any number of callers can have the machines make.
	select {
	case s.examining <- struct{}{}:
		defer func() { <-s.examining }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	snapshot := s.writer.Snapshot()
	response.OnHold = hold.Active(snapshot)
	parts := s.machineParts(snapshot)
	ctx, cancel := context.WithTimeout(ctx, examineTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(fanOut)
	if s.ServerReports != nil {
		group.Go(func() error {
			response.Machines, response.Database = s.ServerReports(ctx)
			return nil
		})
	}
	for p, probes := range distributeProbes(parts, connectivityProbes(snapshot)) {
		group.Go(func() error {
			s.askVitals(ctx, p, probes)
			return nil
		})
	}
	_ = group.Wait() // None fails.

	for _, p := range parts {
		response.Machines = append(response.Machines, p.Examined)
	}
	s.reportApps(snapshot, response)
	return response, nil
}

func (s *service) machineParts(snapshot *state.Snapshot) (all []machinePart) {
	unbound := s.control.Machines.Unbound()
	cells := map[string]*apiv1.Examined{}
	for cell := range snapshot.Cells() {
		load := snapshot.Load(cell.Name)
		cells[cell.Name] = &apiv1.Examined{
			Part:    apiv1.Part_PART_CELL,
			Name:    cell.Name,
			Version: cell.Version,
			Lost:    cell.Lost,
			Drained: load.Drained(cell),
			Ip:      cell.Ip,
			Ports: &apiv1.PortRange{
				First: cell.FirstPort,
				Last:  cell.LastPort,
			},
			PortsTaken:      int32(load.Ports),
			FirewallProblem: cell.Abilities.GetFirewallProblem(),
		}
		all = append(all, machinePart{cells[cell.Name], cellLine(cell.Name)})
	}
	for _, r := range slices.SortedStableFunc(snapshot.Routers(), func(a, b *model.Router) int {
		return cmp.Compare(a.Name, b.Name)
	}) {
		if !r.Proxy {
			router := &apiv1.Examined{
				Part:    apiv1.Part_PART_ROUTER,
				Name:    r.Name,
				Version: r.Version,
				Lost:    r.LostAt != 0,
				Unbound: unbound[r.Id],
			}
			all = append(all, machinePart{router, line{r.Name, r.Id}})
		} else if cell := cells[r.Name]; cell != nil && len(unbound[r.Id]) > 0 {
			cell.Unbound = unbound[r.Id]
		}
	}
	return all
}

// connectivityProbes lists one port to try on each cell that is not lost and may have instances.
func connectivityProbes(s *state.Snapshot) (probes []*apiv1.Errand) {
	if hold.Active(s) {
		return nil // In a drill the cells belong to the cluster that still runs.
	}
	for cell := range s.Cells() {
		if cell.Lost || s.Load(cell.Name).Drained(cell) {
			continue
		}
		probe := &apiv1.Errand{Cell: cell.Name, Address: views.HostPort(cell.Ip, cell.FirstPort)}
		for slot := range s.SlotsOn(cell.Name) {
			if i := slot.Current; i.GetCell() == cell.Name && i.Ready && i.AwaitPort && i.Address() != "" {
				probe.Address = i.Address()
				probe.Instance = i.Id
				break
			}
		}
		probes = append(probes, probe)
	}
	return probes
}

// distributeProbes says which probes each part that is not lost makes. In a small cluster that is all of them. In a
// large one each gets a range that begins where the last one's ended, so that together they try every cell.
func distributeProbes(parts []machinePart, probes []*apiv1.Errand) map[machinePart][]*apiv1.Errand {
	live := slices.DeleteFunc(slices.Clone(parts), func(p machinePart) bool { return p.Lost })
	routers := len(slices.DeleteFunc(slices.Clone(live), func(p machinePart) bool { return p.line.router == "" }))
	shares := map[machinePart][]*apiv1.Errand{}
	twice := slices.Concat(probes, probes) // A range may wrap around the end.
	next := 0
	for _, p := range live {
		n := neighbours
		if p.line.router != "" {
			n = max(n, routerProbes/routers)
		}
		n = min(n, len(probes))
		shares[p] = twice[next : next+n]
		next = (next + n) % max(len(probes), 1)
	}
	return shares
}

func (s *service) askVitals(ctx context.Context, p machinePart, probes []*apiv1.Errand) {
	ctx, cancel := context.WithTimeout(ctx, vitalsTimeout)
	defer cancel()
	asked := time.Now()
	answer, err := s.relay.ask(ctx, p.line, &apiv1.Call{
		Kind: &apiv1.Call_Vitals{Vitals: &apiv1.VitalsCall{Errands: probes}},
	})
	p.Vitals = answer.GetVitals()
	if p.Vitals == nil {
		p.Silence = "it gave no vitals"
		if failed, ok := errors.AsType[*lineError](err); ok {
			p.Silence = failed.about("it")
		} else if err != nil {
			p.Silence = views.Truncate(err.Error(), views.MaxReasonBytes)
		}
		return
	}
	p.Skew = vitals.Skew(asked, p.Vitals.Clock, time.Now())
	// An instance that has been stopped meanwhile was right to refuse.
	now := s.writer.Snapshot()
	p.Vitals.Unreached = slices.DeleteFunc(p.Vitals.Unreached[:min(len(p.Vitals.Unreached), maxUnreached)],
		func(u *apiv1.Unreached) bool {
			return u.GetErrand().GetInstance() != "" && !stillServes(now, u.Errand)
		})
}

func stillServes(s *state.Snapshot, probe *apiv1.Errand) bool {
	for slot := range s.SlotsOn(probe.Cell) {
		if instance, role := slot.Find(probe.Instance); instance != nil {
			return instance.Ready && role != model.Role_ROLE_RETIRING
		}
	}
	return false
}

// reportApps adds how the apps are, what they need of cells, and their certificates.
func (s *service) reportApps(snapshot *state.Snapshot, r *apiv1.ExamineResponse) {
	hosts := map[string]*apiv1.Certificate{}
	for app := range snapshot.Apps() {
		if app.Deleted {
			continue
		}
		r.Apps = append(r.Apps, s.reportApp(snapshot, app))
		for _, view := range views.Certificates(s.control, snapshot, app) {
			hosts[view.Host] = view
		}
		switch spec := snapshot.Revision(app.Name, app.Revision).GetSpec(); {
		case app.Instances == 0 || app.Guest: // A guest's may be meant for cells that are not ours.
		case spec.GetImage() != nil:
			r.ImageApps = append(r.ImageApps, app.Name)
			if spec.GetMemoryLimit() != 0 {
				r.LimitedImageApps = append(r.LimitedImageApps, app.Name)
			}
		case spec.GetMemoryLimit() != 0:
			r.LimitedApps = append(r.LimitedApps, app.Name)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		r.Certificates = append(r.Certificates, hosts[host])
	}
}

func (s *service) reportApp(snapshot *state.Snapshot, app *model.App) *apiv1.ExaminedApp {
	view := views.App(s.control, snapshot, app)
	view.Routes = nil // The doctor has no use for them, and a cluster may have very many.
	examined := &apiv1.ExaminedApp{App: view, SetAside: app.SetAside, OldDefaults: oldDefaults(snapshot, app)}
	if view.State == apiv1.AppState_APP_STATE_DOWN || view.State == apiv1.AppState_APP_STATE_DEGRADED {
		if waiting := s.control.Waiting(snapshot, app); len(waiting) > 0 {
			examined.Waiting = views.Truncate(waiting[0], views.MaxReasonBytes)
		}
	}
	return examined
}

// oldDefaults is nil unless an app wants, or an instance of it still has, a revision with the first release's
// defaults. A guest's app is not the user's to change, and has Diego's own rules.
func oldDefaults(s *state.Snapshot, app *model.App) *apiv1.OldDefaults {
	if app.Guest {
		return nil
	}
	var old *model.Spec
	isOld := func(revision int32) bool {
		spec := s.Revision(app.Name, revision).GetSpec()
		if spec == nil || spec.HasV2Defaults() {
			return false
		}
		old = spec
		return true
	}
	isOld(app.EffectiveRevision())
	cells := map[string]bool{}
	for slot := range s.Slots(app.Name) {
		for role, instance := range slot.Instances() {
			if role != model.Role_ROLE_RETIRING && instance.Cell != "" && isOld(instance.Revision) {
				cells[instance.Cell] = true
			}
		}
	}
	if old == nil {
		return nil
	}
	return &apiv1.OldDefaults{
		Cells:     slices.Sorted(maps.Keys(cells)),
		Image:     old.Image != nil,
		Stateful:  app.Stateful,
		NamesUser: old.User != "",
		HttpProbe: old.Ready.GetHttp() != "" || old.Live.GetHttp() != "",
		Source:    old.Source != nil,
	}
}
