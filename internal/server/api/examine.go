package api

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/vitals"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	// vitalsPatience is for one machine, and examinePatience for all.
	vitalsPatience  = 6 * time.Second
	examinePatience = 12 * time.Second
	// neighbours is how many cells each cell tries to reach. Routers try more, up to routerErrands among them all.
	neighbours    = 8
	routerErrands = 20_000
	maxUnreached  = 100
)

// Examiner tells of the servers, the leader first, and of the database if it is PostgreSQL.
type Examiner func(context.Context) ([]*apiv1.Examined, *apiv1.Database)

// patient is a machine's part that can be asked for its vitals.
type patient struct {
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
	response.OnHold = snapshot.Hold() != nil
	patients := s.patients(snapshot)
	ctx, cancel := context.WithTimeout(ctx, examinePatience)
	defer cancel()
	var asking errgroup.Group
	asking.SetLimit(fanOut)
	if s.examiner != nil {
		asking.Go(func() error {
			response.Machines, response.Database = s.examiner(ctx)
			return nil
		})
	}
	for p, errands := range shareErrands(patients, errandsIn(snapshot)) {
		asking.Go(func() error {
			s.examine(ctx, p, errands)
			return nil
		})
	}
	_ = asking.Wait() // None fails.

	for _, p := range patients {
		response.Machines = append(response.Machines, p.Examined)
	}
	s.describeApps(snapshot, response)
	return response, nil
}

func (s *service) patients(snapshot *state.Snapshot) (all []patient) {
	unbound := s.control.Machines.Unbound()
	cells := map[string]*apiv1.Examined{}
	for cell := range snapshot.Cells() {
		load := snapshot.Load(cell.Name)
		cells[cell.Name] = &apiv1.Examined{
			Part:    apiv1.Part_PART_CELL,
			Name:    cell.Name,
			Version: cell.Version,
			Lost:    cell.Lost,
			Drained: cell.Cordoned && load.Idle(),
			Ip:      cell.Ip,
			Ports: &apiv1.PortRange{
				First: cell.FirstPort,
				Last:  cell.LastPort,
			},
			PortsTaken:      int32(load.Ports),
			FirewallProblem: cell.Abilities.GetFirewallProblem(),
		}
		all = append(all, patient{cells[cell.Name], cellLine(cell.Name)})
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
			all = append(all, patient{router, line{r.Name, r.Id}})
		} else if cell := cells[r.Name]; cell != nil && len(unbound[r.Id]) > 0 {
			cell.Unbound = unbound[r.Id]
		}
	}
	return all
}

// errandsIn has a port of each cell that is heard and may have instances.
func errandsIn(s *state.Snapshot) (errands []*apiv1.Errand) {
	if s.Hold() != nil {
		return nil // In a drill the cells belong to the cluster that still runs.
	}
	for cell := range s.Cells() {
		if cell.Lost || cell.Cordoned && s.Load(cell.Name).Idle() {
			continue
		}
		errand := &apiv1.Errand{Cell: cell.Name, Address: net.JoinHostPort(cell.Ip, strconv.Itoa(int(cell.FirstPort)))}
		for slot := range s.SlotsOn(cell.Name) {
			if i := slot.Current; i.GetCell() == cell.Name && i.Ready && i.AwaitPort && i.Address() != "" {
				errand.Address, errand.Instance = i.Address(), i.Id
				break
			}
		}
		errands = append(errands, errand)
	}
	return errands
}

// shareErrands gives each patient that is not lost its errands. In a small cluster that is all of them. In a
// large one each gets a run that begins where the last one's ended, so that together they try every cell.
func shareErrands(patients []patient, errands []*apiv1.Errand) map[patient][]*apiv1.Errand {
	heard := slices.DeleteFunc(slices.Clone(patients), func(p patient) bool { return p.Lost })
	routers := len(slices.DeleteFunc(slices.Clone(heard), func(p patient) bool { return p.line.router == "" }))
	shares, next, twice := map[patient][]*apiv1.Errand{}, 0, slices.Concat(errands, errands)
	for _, p := range heard {
		n := neighbours
		if p.line.router != "" {
			n = max(n, routerErrands/routers)
		}
		n = min(n, len(errands))
		shares[p] = twice[next : next+n]
		next = (next + n) % max(len(errands), 1)
	}
	return shares
}

func (s *service) examine(ctx context.Context, p patient, errands []*apiv1.Errand) {
	ctx, cancel := context.WithTimeout(ctx, vitalsPatience)
	defer cancel()
	asked := time.Now()
	answer, err := s.relay.ask(ctx, p.line, &apiv1.Call{
		Kind: &apiv1.Call_Vitals{Vitals: &apiv1.VitalsCall{Errands: errands}},
	})
	p.Vitals = answer.GetVitals()
	if p.Vitals == nil {
		p.Silence = "it gave no vitals"
		if err != nil {
			p.Silence = views.Truncate(strings.Replace(err.Error(), p.line.String(), "it", 1), views.MaxReasonBytes)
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

func stillServes(s *state.Snapshot, errand *apiv1.Errand) bool {
	for slot := range s.SlotsOn(errand.Cell) {
		if instance, role := slot.Find(errand.Instance); instance != nil {
			return instance.Ready && role != model.Role_ROLE_RETIRING
		}
	}
	return false
}

// describeApps adds how the apps are, what they need of cells, and their certificates.
func (s *service) describeApps(snapshot *state.Snapshot, r *apiv1.ExamineResponse) {
	hosts := map[string]*apiv1.Certificate{}
	for app := range snapshot.Apps() {
		if app.Deleted {
			continue
		}
		r.Apps = append(r.Apps, s.examineApp(snapshot, app))
		for _, view := range views.Certificates(s.control, snapshot, app) {
			hosts[view.Host] = view
		}
		switch spec := snapshot.Revision(app.Name, app.Revision).GetSpec(); {
		case app.Instances == 0 || app.Guest: // A guest's may be meant for cells that are not ours.
		case spec.GetImage() != nil && spec.GetMemoryLimit() != 0:
			r.ImageApps, r.LimitedImageApps = append(r.ImageApps, app.Name), append(r.LimitedImageApps, app.Name)
		case spec.GetImage() != nil:
			r.ImageApps = append(r.ImageApps, app.Name)
		case spec.GetMemoryLimit() != 0:
			r.LimitedApps = append(r.LimitedApps, app.Name)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		r.Certificates = append(r.Certificates, hosts[host])
	}
}
