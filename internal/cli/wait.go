package cli

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/client"
)

// waitingAction is the body of a command that starts operations and, unless told to detach, waits for them.
type waitingAction func(ctx context.Context, s *session, args []string, detach bool) error

// defineWaiting is define for a command that has --detach and --timeout.
func defineWaiting(command *cobra.Command, run waitingAction) *cobra.Command {
	detach := command.Flags().BoolP("detach", "d", false, "return once the change is stored")
	timeout := command.Flags().Duration("timeout", 0,
		"stop waiting after this `TIME`, such as 5m, and exit 3; the operation goes on")
	return defineWithJSON(command, func(ctx context.Context, s *session, args []string) error {
		if *timeout < 0 {
			return Usagef("--timeout %s is negative; give a time such as 90s", *timeout)
		}
		ctx, release := untilSignal(ctx, syscall.SIGINT, syscall.SIGTERM)
		defer release()
		ctx, cancel := untilTimeout(ctx, *timeout)
		defer cancel()
		return run(ctx, s, args, *detach)
	})
}

// awaited is an operation as far as the command knows it.
type awaited struct {
	op *apiv1.Operation
	// heard says that op came from the server. Until then it holds only its ID and its subject.
	heard bool
	// outage is why the server cannot be heard just now, and refusal why it will not tell.
	outage, refusal error
}

func (a *awaited) running() bool { return !ended(a.op) && a.refusal == nil }

// started gives what is known of an operation when its ID has just come back.
func started(id uint64, app, cell string) *awaited {
	return &awaited{
		op: &apiv1.Operation{Id: id, State: apiv1.OperationState_OPERATION_STATE_RUNNING, App: app, Cell: cell},
	}
}

// await follows operations together until all have ended or ctx does, and leaves in each what it last
// heard. It returns an error unless all succeeded. With detach it only says that they are under way.
func (s *session) await(ctx context.Context, all []*awaited, detach bool) error {
	if detach {
		for _, a := range all {
			if s.json {
				s.glimpse(ctx, a)
			}
			s.progress().Print(about(subject(a.op),
				screen.Plain.Textf("operation %d is under way; %s", a.op.GetId(), whereToLook(a.op))))
		}
		return nil
	}

	watching, cancel := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer cancel()
	reports := make(chan report)
	for _, a := range all {
		request := &apiv1.WatchOperationRequest{Id: a.op.GetId(), History: s.history}
		watchers.Go(func() {
			watch(watching, s.client.Cluster, request, func(r report) {
				r.about = a
				select {
				case reports <- r:
				case <-watching.Done():
				}
			})
		})
	}

	view := progressView{session: s, all: all, began: time.Now()}
	var frames <-chan time.Time
	if s.progress().Live() {
		ticker := time.NewTicker(frameTime)
		defer ticker.Stop()
		frames = ticker.C
	}
	for slices.ContainsFunc(all, (*awaited).running) && ctx.Err() == nil && s.out.Err() == nil {
		select {
		case r := <-reports:
			view.hear(r)
		case <-frames:
			view.draw()
		case <-ctx.Done():
		}
	}
	s.progress().Print()
	if err := s.out.Err(); err != nil {
		return outputError(err)
	}
	return verdict(ctx, all)
}

// glimpse learns how an operation stands, if the server answers. The change is stored whether it does or not.
func (s *session) glimpse(ctx context.Context, a *awaited) {
	_ = client.Follow(ctx, s.client.Cluster.WatchOperation, &apiv1.WatchOperationRequest{
		Id:      a.op.GetId(),
		History: s.history,
	},
		func(message *apiv1.WatchOperationResponse) error {
			if op := message.GetOperation(); op != nil {
				a.op, a.heard = op, true
			}
			return errEnough
		})
}

// report is one thing that a watcher has learnt. With no field set but about, the server was heard from.
type report struct {
	about           *awaited
	op              *apiv1.Operation
	outage, refusal error
}

// errHungUp stands for a stream that the server closed before its time, as it may when it shuts down.
var errHungUp = connect.NewError(connect.CodeUnavailable, errors.New("the server ended the stream"))

// watch tells how an operation fares until it ends, through any outage.
func watch(ctx context.Context, api cluster, request *apiv1.WatchOperationRequest, tell func(report)) {
	err := client.Retry(ctx, nil, func(ctx context.Context) error {
		over := false
		err := client.Follow(ctx, api.WatchOperation, request, func(message *apiv1.WatchOperationResponse) error {
			over = over || ended(message.GetOperation())
			tell(report{op: message.GetOperation()})
			return nil
		})
		if over {
			return nil
		}
		if err == nil {
			err = errHungUp
		}
		if client.Transient(err) && ctx.Err() == nil {
			tell(report{outage: err})
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		tell(report{refusal: err})
	}
}

// progressView shows what the watchers report: redrawn on a terminal, and otherwise each new thing once.
type progressView struct {
	*session
	all   []*awaited
	began time.Time
}

func (v *progressView) hear(r report) {
	to, a := v.progress(), r.about
	away := outage(v.all)
	a.outage, a.refusal = r.outage, r.refusal
	if now := outage(v.all); !to.Live() && away == nil && now != nil {
		v.warn(awayNotice(now))
	} else if !to.Live() && away != nil && now == nil {
		v.warn(backNotice)
	}
	if r.op == nil {
		return
	}
	var before *apiv1.Operation
	if a.heard {
		before = a.op
	}
	a.op, a.heard = r.op, true
	switch {
	case ended(r.op):
		to.Print(about(subject(r.op), receipt(r.op)...))
	case !to.Live():
		to.Print(news(before, r.op)...)
	}
}

func (v *progressView) draw() {
	width, height := v.progress().Size()
	var notice []screen.Line
	if err := outage(v.all); err != nil {
		for _, piece := range screen.Wrap(awayNotice(err), width) {
			notice = append(notice, screen.Line{screen.Yellow.Text(piece)})
		}
	}
	var running []*apiv1.Operation
	for _, a := range v.all {
		if a.running() {
			running = append(running, a.op)
		}
	}
	v.progress().Draw(append(frame(running, time.Since(v.began), width, height-len(notice)), notice...))
}

func outage(all []*awaited) error {
	for _, a := range all {
		if a.outage != nil {
			return a.outage
		}
	}
	return nil
}

const backNotice = "the server is back"

func awayNotice(err error) string { return "waiting for the server to return: " + client.Explain(err) }

func whereToLook(op *apiv1.Operation) string {
	if op.GetApp() != "" {
		return "see `belay status " + op.GetApp() + "`"
	}
	return "see `belay cells` and `belay ps`"
}

// verdict is the error of a wait that is over, or nil. A failure outranks a timeout in the exit code,
// since waiting longer would not mend it.
func verdict(ctx context.Context, all []*awaited) error {
	var failures, unfinished []screen.Line
	var open []*apiv1.Operation
	for _, a := range all {
		switch {
		case a.refusal != nil:
			failures = append(failures,
				screen.Linef("%s: cannot follow %s: %s", subject(a.op), title(a.op), client.Explain(a.refusal)))
		case !ended(a.op):
			open = append(open, a.op)
			unfinished = append(unfinished, screen.Linef("  %s: %s", subject(a.op), standing(a.op)))
			for _, reason := range reasons(a.op) {
				unfinished = append(unfinished, screen.Linef("    %s", reason))
			}
		case !succeeded(a.op):
			failures = append(failures, failure(a.op)...)
		}
	}
	var failed error
	if len(failures) > 0 {
		failed = withCode(errors.New(joined(failures)))
	}
	if len(open) == 0 {
		return failed
	}
	if err := outage(all); err != nil {
		unfinished = append(unfinished, screen.Linef("  %s", awayNotice(err)))
	}
	next := "The operation goes on; " + whereToLook(open[0]) + "."
	if len(open) > 1 {
		next = "The operations go on; see `belay apps`."
	}
	return errors.Join(failed, stopped(ctx, count(len(open), "operation")+":\n"+joined(unfinished)+"\n"+next))
}
