package bbs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/bbs"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/commands"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/state"
)

// world is the API on a real controller, store and HTTP server. Its connections are pipes, so that it can
// run on a simulated clock. The test speaks for all cells.
type world struct {
	t       testing.TB
	ctx     context.Context
	log     *slog.Logger
	store   *faultyStore
	writer  *state.Writer
	control *control.Controller
	guest   *bbs.Guest
	handler http.Handler
	client  *http.Client
	stop    func()

	machines map[string]*model.Token
	reports  uint64
}

// faultyStore can make the next commit slow, or fail it.
type faultyStore struct {
	state.Store
	delay atomic.Int64
	fail  atomic.Bool
}

func (s *faultyStore) Commit(ctx context.Context, batch state.Batch) error {
	time.Sleep(time.Duration(s.delay.Swap(0)))
	if s.fail.Swap(false) {
		return errors.New("the disk is full")
	}
	return s.Store.Commit(ctx, batch)
}

func inWorld(t *testing.T, test func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, t.Output())) })
}

func newWorld(t testing.TB, log io.Writer) *world {
	w := &world{
		t:        t,
		ctx:      t.Context(),
		log:      slog.New(slog.NewTextHandler(log, nil)),
		machines: map[string]*model.Token{},
	}
	db, err := sqlstore.OpenSQLite(w.ctx, filepath.Join(t.TempDir(), "state.db"))
	w.ok(err)
	w.store = &faultyStore{Store: db}
	w.start()
	t.Cleanup(func() {
		w.stop()
		db.Close()
	})
	return w
}

func (w *world) start() {
	var err error
	w.writer, err = state.Open(w.ctx, w.store, w.log)
	w.ok(err)
	w.guest = bbs.NewGuest(w.log)
	w.control = control.New(w.writer, w.log, control.Options{Guest: w.guest})
	w.handler = bbs.Handler(w.writer, w.control, w.guest, w.log)

	ctx, cancel := context.WithCancel(w.ctx)
	listener := &pipes{make(chan net.Conn), ctx}
	server := &http.Server{Handler: w.handler, BaseContext: func(net.Listener) context.Context { return ctx }}
	w.client = &http.Client{Transport: &http.Transport{DialContext: listener.dial}}
	var running sync.WaitGroup
	running.Go(func() { w.control.Run(ctx) })
	running.Go(func() { _ = server.Serve(listener) })
	w.stop = func() {
		cancel()
		server.Close()
		w.client.CloseIdleConnections()
		running.Wait()
	}
}

func (w *world) restart() {
	w.stop()
	w.start()
}

// pipes is a listener that ends with its context.
type pipes struct {
	accepted chan net.Conn
	ctx      context.Context
}

func (p *pipes) Close() error   { return nil }
func (p *pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.accepted:
		return conn, nil
	case <-p.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.accepted <- far:
		return near, nil
	case <-p.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) equal(got []string, want ...string) {
	w.t.Helper()
	if diff := cmp.Diff(strings.Join(want, "\n"), strings.Join(got, "\n")); diff != "" {
		w.t.Fatalf("-want +got:\n%s", diff)
	}
}

func (w *world) now() *state.Snapshot { return w.writer.Snapshot() }

func (w *world) open(method, route string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(w.ctx, method, "http://bbs/v1/"+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return w.client.Do(request)
}

func encode(message proto.Message) []byte {
	body, err := proto.Marshal(message)
	if err != nil {
		panic(err)
	}
	return body
}

// ask may be called from any goroutine.
func ask[R proto.Message](w *world, route string, request proto.Message, into R) R {
	w.t.Helper()
	response, err := w.open(http.MethodPost, route, encode(request))
	if err != nil {
		w.t.Errorf("%s: %v", route, err)
		return into
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, proto.Unmarshal(body, into)); err != nil || response.StatusCode != http.StatusOK {
		w.t.Errorf("%s: status %d: %v", route, response.StatusCode, err)
	}
	return into
}

// try returns the type of a call's error, or "ok".
func (w *world) try(route string, request proto.Message) string {
	w.t.Helper()
	if e := ask(w, route, request, &diego.ActualLRPLifecycleResponse{}).Error; e != nil {
		return e.Type.String()
	}
	return "ok"
}

func (w *world) do(route string, request proto.Message) {
	w.t.Helper()
	if e := ask(w, route, request, &diego.ActualLRPLifecycleResponse{}).Error; e != nil {
		w.t.Fatalf("%s: %v", route, e)
	}
}

var serve = &diego.Action{RunAction: &diego.RunAction{Path: "/bin/serve", User: "vcap"}}

func lrp(guid string, instances int32) *diego.DesireLRPRequest {
	return &diego.DesireLRPRequest{DesiredLrp: &diego.DesiredLRP{
		ProcessGuid: guid,
		Domain:      "d",
		RootFs:      "preloaded:linux",
		Instances:   instances,
		MemoryMb:    64,
		Ports:       []uint32{8080},
		Action:      serve,
		MetricTags:  map[string]*diego.MetricTagValue{"source_id": {Static: guid}},
	}}
}

func scale(guid string, instances int32) *diego.UpdateDesiredLRPRequest {
	return &diego.UpdateDesiredLRPRequest{ProcessGuid: guid, Update: &diego.DesiredLRPUpdate{Instances: &instances}}
}

func task(guid, callback string) *diego.DesireTaskRequest {
	return &diego.DesireTaskRequest{TaskGuid: guid, Domain: "d", TaskDefinition: &diego.TaskDefinition{
		RootFs: "preloaded:linux", Action: serve, CompletionCallbackUrl: callback, Annotation: "note",
	}}
}

// caller is the instance of one index on one cell.
type caller struct {
	key      *diego.ActualLRPKey
	instance *diego.ActualLRPInstanceKey
}

func on(cell, guid string, index int32) caller {
	return caller{
		&diego.ActualLRPKey{ProcessGuid: guid, Index: index, Domain: "d"},
		&diego.ActualLRPInstanceKey{InstanceGuid: fmt.Sprint(cell, index), CellId: cell},
	}
}

// call returns the route and the request of one of the calls about an actual LRP.
func (c caller) call(name string) (string, proto.Message) {
	key, instance := c.key, c.instance
	net := &diego.ActualLRPNetInfo{
		Address: "127.0.0.9",
		Ports:   []*diego.PortMapping{{ContainerPort: 8080, HostPort: 61000}},
	}
	return "actual_lrps/" + name, map[string]proto.Message{
		"claim": &diego.ClaimActualLRPRequest{
			ProcessGuid:          key.ProcessGuid,
			Index:                key.Index,
			ActualLrpInstanceKey: instance,
		},
		"start.r1": &diego.StartActualLRPRequest{
			ActualLrpKey:         key,
			ActualLrpInstanceKey: instance,
			ActualLrpNetInfo:     net,
		},
		"crash": &diego.CrashActualLRPRequest{
			ActualLrpKey:         key,
			ActualLrpInstanceKey: instance,
			ErrorMessage:         "not \xff text",
		},
		"fail": &diego.FailActualLRPRequest{ActualLrpKey: key, ErrorMessage: "no room"},
		"remove": &diego.RemoveActualLRPRequest{
			ProcessGuid:          key.ProcessGuid,
			Index:                key.Index,
			ActualLrpInstanceKey: instance,
		},
		"retire": &diego.RetireActualLRPRequest{ActualLrpKey: key},
		"remove_evacuating": &diego.RemoveEvacuatingActualLRPRequest{
			ActualLrpKey:         key,
			ActualLrpInstanceKey: instance,
		},
		"evacuate_claimed": &diego.EvacuateClaimedActualLRPRequest{
			ActualLrpKey:         key,
			ActualLrpInstanceKey: instance,
		},
		"evacuate_crashed": &diego.EvacuateCrashedActualLRPRequest{
			ActualLrpKey:         key,
			ActualLrpInstanceKey: instance,
		},
		"evacuate_stopped": &diego.EvacuateStoppedActualLRPRequest{
			ActualLrpKey:         key,
			ActualLrpInstanceKey: instance,
		},
		"evacuate_running.r1": &diego.EvacuateRunningActualLRPRequest{
			ActualLrpKey:         key,
			ActualLrpInstanceKey: instance,
			ActualLrpNetInfo:     net,
		},
	}[name]
}

var cellCalls = []string{
	"claim", "start.r1", "crash", "fail", "remove",
	"remove_evacuating", "evacuate_claimed", "evacuate_crashed", "evacuate_stopped", "evacuate_running.r1",
}

func (w *world) actuals() []*diego.ActualLRP {
	return ask(w, "actual_lrps/list", &diego.ActualLRPsRequest{}, &diego.ActualLRPsResponse{}).ActualLrps
}

func (w *world) listing() []string {
	var lines []string
	for _, a := range w.actuals() {
		lines = append(lines, brief(a))
	}
	return lines
}

func brief(a *diego.ActualLRP) string {
	return strings.TrimSpace(strings.ToLower(fmt.Sprintf("%s/%d %s %s %s",
		a.ActualLrpKey.ProcessGuid, a.ActualLrpKey.Index, a.Presence, a.State, a.ActualLrpInstanceKey.CellId)))
}

// routed lists the addresses of web's external instances that routers would be given.
func (w *world) routed() []string {
	var addresses []string
	for slot := range w.guest.Slots(w.now(), "web") {
		for instance := range slot.Serving() {
			addresses = append(addresses, instance.Address())
		}
	}
	return addresses
}

// join adds one of belay's own cells, or has it join again.
func (w *world) join(name, zone string) {
	if w.machines[name] == nil {
		t := token.New("")
		w.ok(auth.Enrol(w.ctx, w.writer, name, t.ID, t.Digest()))
		w.machines[name] = w.now().Token(t.ID)
	}
	_, err := w.control.JoinCell(w.ctx, w.machines[name], &model.Cell{
		Run: "run" + zone, Ip: fmt.Sprint("127.0.0.", name[0]), Zone: zone, Memory: 1 << 30, Disk: 1 << 30,
		FirstPort: 20000, LastPort: 20099, Stacks: []string{"linux"},
	}, machines.Takeover{Holder: w.now().Cell(name).GetRun()})
	w.ok(err)
}

// report has one of belay's cells say the same of each instance that it has not been told to stop, and that
// the others have exited.
func (w *world) report(cell string, condition lifecycle.Condition) {
	var seen []control.Observation
	for slot := range w.now().SlotsOn(cell) {
		for _, instance := range slot.Instances() {
			report := lifecycle.Report{Instance: instance.Id, Condition: condition, PID: 1, Reason: "a reason"}
			if instance.Released {
				report.Condition = lifecycle.Exited
			}
			seen = append(seen, control.Observation{App: slot.App, Index: slot.Index, Report: report})
		}
	}
	w.reports++
	w.ok(w.control.ReportCell(w.ctx, w.machines[cell], w.now().Cell(cell).Run, w.reports, seen, nil))
}

func (w *world) applyNative(extraPorts ...string) {
	spec := &model.Spec{Command: &model.Command{Shell: "serve"}, ExtraPorts: extraPorts}
	_, err := commands.New(w.control).Apply(w.ctx, []*model.Manifest{{Name: "native", Spec: spec}})
	w.ok(err)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
