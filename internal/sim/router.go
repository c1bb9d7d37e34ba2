package sim

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/state"
)

// router models a machine with a router. Its table and its requests die with the process.
type router struct {
	host
	w        *world
	applied  state.Position
	table    []target
	inFlight []*proxiedRequest
	// predecessors are the machine's other routers that the server has told this process of.
	predecessors []string
	// admitted is the commit that first stored this process.
	admitted state.Position
}

type target struct {
	id, address, app string
	index            int32
}

func (t target) String() string { return t.id + " " + t.address }

// proxiedRequest is a request that is under way.
type proxiedRequest struct {
	target
	// dropped is when its instance left the table, or zero.
	dropped time.Duration
	// cutOff says that its router was declared lost meanwhile, so drain_timeout may have begun without it.
	cutOff bool
	// stream says that for all its router knows it may never end. cutAt is when its grace is over, or zero.
	stream bool
	cutAt  time.Duration
}

func (r *router) start() {
	if r.process == "" && !r.gone {
		r.w.launch(&r.host)
		r.confirm()
	}
}

func (r *router) kill() {
	r.process, r.joined, r.applied, r.table, r.inFlight = "", false, state.Position{}, nil, nil
	r.admitted, r.predecessors = state.Position{}, nil
}

// leave stops the process and says so.
func (r *router) leave() {
	token, id := r.token, r.process
	r.kill()
	r.w.send(&r.host, func() {
		r.w.serve(func(ctx context.Context, s *control.Controller) error {
			return s.Machines.LeaveRouter(ctx, token, id, nil)
		}, func(error) {})
	})
}

func tableAt(s *state.Snapshot) (table []target) {
	for app := range s.Apps() {
		if len(app.Routes) == 0 {
			continue
		}
		for slot := range s.Slots(app.Name) {
			for instance := range slot.Routable() {
				if instance.TakesAppRoutes() {
					table = append(table, target{instance.Id, instance.Address(), app.Name, slot.Index})
				}
			}
		}
	}
	return table
}

func (r *router) apply(s *state.Snapshot) {
	table := tableAt(s)
	changed := !slices.Equal(table, r.table)
	r.applied, r.table = s.Position(), table
	for _, f := range r.inFlight {
		if slices.Contains(table, f.target) {
			f.dropped = 0
		} else if f.dropped == 0 {
			f.dropped = r.w.now()
		}
	}
	r.reviewStreams(s)
	if changed {
		r.w.say(r.name, "routes to %v as of commit %d", table, s.Head.Seq)
		r.w.checkAddresses(r)
		r.confirm()
	}
}

// request sends a request to some instance. A few outlast a drain_timeout that a user chose.
func (r *router) request() {
	if len(r.table) == 0 {
		return
	}
	f := &proxiedRequest{target: pick(r.w, r.table...), cutOff: r.w.ledger.routers[r.process].GetLostAt() != 0}
	f.stream = r.w.chance(0.5)
	r.inFlight = append(r.inFlight, f)
	r.w.after(r.w.upTo(pick(r.w, time.Second, 3*time.Second, 3*drainTimeout)), func() { r.end(f) })
}

func (r *router) end(f *proxiedRequest) {
	if !slices.Contains(r.inFlight, f) {
		return
	}
	r.inFlight = slices.DeleteFunc(r.inFlight, func(other *proxiedRequest) bool { return other == f })
	if f.dropped != 0 {
		r.w.say(r.name, "ends a request to %s", f.id)
		r.confirm()
	}
}

// join may arrive after its process has died, and after the next has joined.
func (r *router) join() {
	w, token, id := r.w, r.token, r.process
	arrival := machines.JoinRequest{
		ID:         id,
		Address:    "127.0.0.1:80",
		Dead:       r.predecessors,
		Joined:     r.admitted,
		LastNumber: r.sent,
	}
	ask := func() {
		var admission machines.JoinResult
		w.serve(func(ctx context.Context, s *control.Controller) (err error) {
			admission, err = s.Machines.JoinRouter(ctx, token, arrival)
			return err
		}, func(err error) {
			if err != nil {
				return
			}
			w.reply(&r.host, id, func() {
				if len(admission.Others) > 0 {
					r.predecessors = admission.Others
				} else {
					r.joined, r.admitted = true, cmp.Or(r.admitted, admission.Joined)
				}
				r.confirm()
			})
		})
	}
	w.send(&r.host, func() {
		if r.process != id {
			ask()
			return
		}
		w.serve(func(ctx context.Context, s *control.Controller) error {
			return auth.Enrol(ctx, s.Writer, token.Machine, token.Id, make([]byte, sha256.Size))
		}, func(err error) {
			w.after(0, func() {
				if err == nil && w.server != nil {
					ask()
				}
			})
		})
	})
}

func (r *router) confirm() {
	token, id := r.token, r.process
	if id == "" {
		return
	}
	if !r.joined {
		r.join()
		return
	}
	r.sent++
	confirmation := machines.Confirmation{Number: r.sent, History: r.applied.Term, Applied: r.applied.Seq}
	for _, f := range r.inFlight {
		if f.dropped != 0 {
			confirmation.Busy = append(confirmation.Busy, f.id)
		}
	}
	r.w.sendHeartbeat(&r.host, func(ctx context.Context, s *control.Controller) error {
		return s.Machines.Confirm(ctx, token, id, confirmation)
	}, nil)
}
