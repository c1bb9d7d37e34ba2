package cell

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	maxReason      = 1 << 10
	maxOutputLines = 20
	maxOutput      = 2 << 10
	// maxRequest leaves room under 2 MB for the rest of the request.
	maxRequest = 1_900_000
)

// reports holds the latest report of each instance. Nothing that is done under its lock waits.
type reports struct {
	wake chan struct{}
	// ran is an answer that the server has yet to get, or nil.
	ran atomic.Pointer[apiv1.TasksRan]
	// volumes is a list that the server has yet to get, or nil.
	volumes atomic.Pointer[apiv1.VolumeList]

	mu       sync.Mutex
	latest   map[string]*apiv1.InstanceReport
	unstored map[string]chan struct{}
}

func newReports() *reports {
	return &reports{
		wake:     make(chan struct{}, 1),
		latest:   map[string]*apiv1.InstanceReport{},
		unstored: map[string]chan struct{}{},
	}
}

// set returns a channel that is closed once the server has stored this report or a later one.
func (r *reports) set(report *apiv1.InstanceReport) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.setLocked(report)
}

func (r *reports) setLocked(report *apiv1.InstanceReport) <-chan struct{} {
	id := report.GetId()
	r.latest[id] = report
	if r.unstored[id] == nil {
		r.unstored[id] = make(chan struct{})
	}
	wait.Poke(r.wake)
	return r.unstored[id]
}

func (r *reports) repeatAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, report := range r.latest {
		r.setLocked(proto.CloneOf(report)) // A copy, so that the answer to a request in flight does not count.
	}
}

func (r *reports) setVolumes(list *apiv1.VolumeList) {
	r.volumes.Store(list)
	wait.Poke(r.wake)
}

func (r *reports) drop(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.latest, id)
	delete(r.unstored, id)
}

func (r *reports) all() []*apiv1.InstanceReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.latest))
}

func (r *reports) pending() []*apiv1.InstanceReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.wake:
	default:
	}
	pending := make([]*apiv1.InstanceReport, 0, len(r.unstored))
	for id := range r.unstored {
		pending = append(pending, r.latest[id])
	}
	return pending
}

func (r *reports) acknowledge(sent []*apiv1.InstanceReport) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, report := range sent {
		if id := report.GetId(); r.latest[id] == report {
			close(r.unstored[id])
			delete(r.unstored, id)
		}
	}
	if len(r.unstored) > 0 {
		wait.Poke(r.wake)
	}
}

// report sends one request at a time, each with all that is unacknowledged, and at least one a heartbeat.
func (a *agent) report(ctx context.Context) error {
	var number uint64
	for first := true; ; first = false {
		var due <-chan time.Time
		err := a.retry(ctx, nil, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, client.CallTimeout)
			defer cancel()
			due = time.After(apiv1.UntilHeartbeat(apiv1.CellHeartbeat, time.Now()))
			number++
			pending := a.reports.pending()
			fitted := fitReports(pending, maxRequest)
			ran := a.reports.ran.Load()
			volumes := a.reports.volumes.Load() // After the reports, so that it has the volumes of all of them.
			_, err := a.Client.Cells.ReportCell(ctx, &apiv1.ReportCellRequest{
				Run:       a.run,
				Number:    number,
				Instances: fitted,
				Ran:       ran,
				Volumes:   volumes,
				Abilities: a.abilities.Load(),
				PeersSeq:  a.filter.confirmed.Load(),
			})
			if err == nil {
				a.counters.recordContact()
				a.reports.ran.CompareAndSwap(ran, nil)
				a.reports.volumes.CompareAndSwap(volumes, nil)
				a.reports.acknowledge(pending[:len(fitted)])
			}
			return err
		})
		if err != nil {
			return err
		}
		if first && a.Ready != nil {
			a.Ready()
		}
		select {
		case <-a.reports.wake:
		case <-due:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// fitReports returns the reports in their order, within a size. It leaves out output, then reasons, and only
// then the last reports.
func fitReports(reports []*apiv1.InstanceReport, limit int) []*apiv1.InstanceReport {
	size := func(report *apiv1.InstanceReport) int { return proto.Size(report) + 4 }
	fitted, total := slices.Clone(reports), 0
	for _, report := range reports {
		total += size(report)
	}
	for _, strip := range []func(*apiv1.InstanceReport){
		func(report *apiv1.InstanceReport) { report.Output = nil },
		func(report *apiv1.InstanceReport) { report.Reason = "" },
	} {
		for i := 0; i < len(fitted) && total > limit; i++ {
			total -= size(fitted[i])
			fitted[i] = proto.CloneOf(fitted[i])
			strip(fitted[i])
			total += size(fitted[i])
		}
	}
	for total > limit {
		total -= size(fitted[len(fitted)-1])
		fitted = fitted[:len(fitted)-1]
	}
	return fitted
}

// lastLines is the end of some lines, as valid UTF-8 of at most maxOutput bytes. No line takes more than
// half, so that a long one does not hide those before it.
func lastLines(lines []logs.Line) []string {
	var texts []string
	room := maxOutput
	for _, line := range slices.Backward(lines) {
		text := truncate(string(line.Text), maxOutput/2)
		room -= len(text)
		if room < 0 {
			break
		}
		texts = append(texts, text)
	}
	slices.Reverse(texts)
	return texts
}

// truncate makes a text fit for a string field: valid UTF-8, of at most limit bytes.
func truncate(text string, limit int) string {
	const more = "…"
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit-len(more)], "") + more
	}
	return text
}
