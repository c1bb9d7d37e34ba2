package control_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/state"
)

// world is a real controller on a real store and a simulated clock. The test speaks for cells and routers.
type world struct {
	*control.Controller
	t        *testing.T
	ctx      context.Context
	store    *slowStore
	writer   *state.Writer
	stop     func()
	machines map[string]*model.Token
	calls    uint64
	// busy lists the instances to which routers have connections that never end.
	busy []string
	// newID takes the place of random IDs from the next start on.
	newID func() string
	// guest is likewise the controller's from the next start on.
	guest control.Guest
}

// slowStore makes the next commit take a while.
type slowStore struct {
	state.Store
	delay atomic.Int64
}

func (s *slowStore) Commit(ctx context.Context, batch state.Batch) error {
	time.Sleep(time.Duration(s.delay.Swap(0)))
	return s.Store.Commit(ctx, batch)
}

func inWorld(t *testing.T, test func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		db, err := sqlstore.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "state.db"))
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		w := &world{t: t, ctx: t.Context(), store: &slowStore{Store: db}, machines: map[string]*model.Token{}}
		w.start()
		defer func() { w.stop() }()
		test(w)
		if found := must(w.Audit(w.ctx))(w); found != 0 {
			t.Errorf("the audit made %d changes", found)
		}
	})
}

func (w *world) start() {
	log := slog.New(slog.NewTextHandler(w.t.Output(), nil))
	w.writer = must(state.Open(w.ctx, w.store, log))(w)
	w.Controller = control.New(w.writer, log, control.Options{NewID: w.newID, Guest: w.guest})
	ctx, cancel := context.WithCancel(w.ctx)
	var running sync.WaitGroup
	running.Go(func() { w.Run(ctx) })
	w.stop = func() {
		cancel()
		running.Wait()
	}
}

func must[R any](result R, err error) func(*world) R {
	return func(w *world) R {
		w.t.Helper()
		w.ok(err)
		return result
	}
}

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) refused(err error, code refusal.Code, words string) {
	w.t.Helper()
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok || refused.Code != code || !strings.Contains(refused.Message, words) {
		w.t.Fatalf("got %v, want a refusal on code %d with %q", err, code, words)
	}
}

func (w *world) now() *state.Snapshot { return w.writer.Snapshot() }

func (w *world) enrol(name string) *model.Token {
	t := token.New("")
	w.ok(auth.Enrol(w.ctx, w.writer, name, t.ID, t.Digest()))
	return w.now().Token(t.ID)
}

func offer(ip string) *model.Cell {
	return &model.Cell{Run: "run", Ip: ip, Memory: 1 << 30, FirstPort: 20000, LastPort: 20009}
}

// join has a run take over from whichever holds the cell.
func (w *world) join(machine *model.Token, offer *model.Cell) error {
	_, err := w.JoinCell(w.ctx, machine, offer, machines.Takeover{Holder: w.now().Cell(machine.Machine).GetRun()})
	return err
}

func (w *world) addCell(name string) {
	w.machines[name] = w.enrol(name)
	w.ok(w.join(w.machines[name], offer(fmt.Sprint("127.0.0.", len(w.machines)))))
}

func (w *world) addRouter(name string) {
	w.machines[name] = w.enrol(name)
	w.joinRouter(name, machines.JoinRequest{ID: name})
}

// report has a cell say the same of each instance that it has not been told to stop, and that the others exited.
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
	w.calls++
	w.ok(w.ReportCell(w.ctx, w.machines[cell], "run", w.calls, seen, nil))
}

func (w *world) confirm(router string, counts ...operations.Count) {
	w.calls++
	head := w.now().Head
	w.ok(w.Machines.Confirm(w.ctx, w.machines[router], router, machines.Confirmation{
		Number:  w.calls,
		History: w.now().Term(),
		Applied: head.Seq,
		Busy:    w.busy,
		Counts:  counts,
	}))
}

// hear lets these cells and routers do what is asked of them, until nothing more is.
func (w *world) hear(names ...string) {
	for last := (*state.Snapshot)(nil); last != w.now(); {
		last = w.now()
		for _, name := range names {
			if last.Cell(name) != nil {
				w.report(name, lifecycle.Ready)
			} else {
				w.confirm(name)
			}
		}
	}
}

// pass lets time go by, in which only these are heard from.
func (w *world) pass(d time.Duration, names ...string) {
	for range d / time.Second {
		time.Sleep(time.Second)
		synctest.Wait()
		w.hear(names...)
	}
}

func manifest(name, command string, instances int32, hosts ...string) *model.Manifest {
	m := &model.Manifest{
		Name:      name,
		Instances: new(instances),
		Spec:      &model.Spec{Command: &model.Command{Shell: command}},
	}
	for _, host := range hosts {
		m.Routes = append(m.Routes, &model.Route{Host: host})
	}
	return m
}

func (w *world) apply(manifests ...*model.Manifest) control.Change {
	w.t.Helper()
	return must(w.Apply(w.ctx, manifests))(w)[0]
}

func (w *world) web() *model.Instance { return w.now().Slot("web", 0).GetCurrent() }

// expect checks an operation's state, and that its error or what it waits for has these words.
func (w *world) expect(id uint64, state, words string) {
	w.t.Helper()
	op := w.now().Operation(id)
	if op.GetState().Word() != state || !strings.Contains(op.Error+strings.Join(op.Waiting, "\n"), words) {
		w.t.Fatalf("the operation is %v, want it %s with %q", op, state, words)
	}
}
