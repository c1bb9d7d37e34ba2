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
		ctx, stop := untilSignal(ctx, syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		ctx, cancel := untilTimeout(ctx, *timeout)
		defer cancel()
		return run(ctx, s, args, *detach)
	})
}

// trackedOperation is an operation as far as the command knows it.
type trackedOperation struct {
	op *apiv1.Operation
	// fetched says that op came from the server. Until then it holds only its ID and its subject.
	fetched bool
	// outage is why the server cannot be heard just now, and refusal why it will not tell.
	outage, fatal error
}

func (a *trackedOperation) running() bool { return !operationEnded(a.op) && a.fatal == nil }

// trackOperation gives what is known of an operation when its ID has just come back.
func trackOperation(id uint64, app, cell string) *trackedOperation {
	return &trackedOperation{
		op: &apiv1.Operation{Id: id, State: apiv1.OperationState_OPERATION_STATE_RUNNING, App: app, Cell: cell},
	}
}

// awaitOperations follows operations together until all have ended or ctx does, and leaves in each what it last
// heard. It returns an error unless all succeeded. With detach it only says that they are under way.
func (s *session) awaitOperations(ctx context.Context, all []*trackedOperation, detach bool) error {
	if detach {
		for _, a := range all {
			if s.json {
				s.fetchOnce(ctx, a)
			}
			s.progress().Print(labeled(operationSubject(a.op),
				screen.Plain.Textf("operation %d is under way; %s", a.op.GetId(), followUpHint(a.op))))
		}
		return nil
	}

	watching, cancel := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer cancel()
	reports := make(chan watchUpdate)
	for _, a := range all {
		request := &apiv1.WatchOperationRequest{Id: a.op.GetId(), History: s.history}
		watchers.Go(func() {
			watchOperation(watching, s.client.Cluster, request, func(r watchUpdate) {
				r.tracked = a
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
	for slices.ContainsFunc(all, (*trackedOperation).running) && ctx.Err() == nil && s.out.Err() == nil {
		select {
		case r := <-reports:
			view.update(r)
		case <-frames:
			view.draw()
		case <-ctx.Done():
		}
	}
	s.progress().Print()
	if err := s.out.Err(); err != nil {
		return outputError(err)
	}
	return waitError(ctx, all)
}

// fetchOnce learns how an operation stands, if the server answers. The change is stored whether it does or not.
func (s *session) fetchOnce(ctx context.Context, a *trackedOperation) {
	_ = client.Follow(ctx, s.client.Cluster.WatchOperation, &apiv1.WatchOperationRequest{
		Id:      a.op.GetId(),
		History: s.history,
	},
		func(message *apiv1.WatchOperationResponse) error {
			if op := message.GetOperation(); op != nil {
				a.op, a.fetched = op, true
			}
			return errStopReading
		})
}

// watchUpdate is one thing that a watcher has learnt. With no field set but about, the server was heard from.
type watchUpdate struct {
	tracked       *trackedOperation
	op            *apiv1.Operation
	outage, fatal error
}

// errStreamClosed stands for a stream that the server closed before its time, as it may when it shuts down.
var errStreamClosed = connect.NewError(connect.CodeUnavailable, errors.New("the server ended the stream"))

// watchOperation tells how an operation fares until it ends, through any outage.
func watchOperation(ctx context.Context, api rpc, request *apiv1.WatchOperationRequest, tell func(watchUpdate)) {
	err := client.Retry(ctx, nil, func(ctx context.Context) error {
		over := false
		err := client.Follow(ctx, api.WatchOperation, request, func(message *apiv1.WatchOperationResponse) error {
			over = over || operationEnded(message.GetOperation())
			tell(watchUpdate{op: message.GetOperation()})
			return nil
		})
		if over {
			return nil
		}
		if err == nil {
			err = errStreamClosed
		}
		if client.Transient(err) && ctx.Err() == nil {
			tell(watchUpdate{outage: err})
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		tell(watchUpdate{fatal: err})
	}
}

// progressView shows what the watchers report: redrawn on a terminal, and otherwise each new thing once.
type progressView struct {
	*session
	all   []*trackedOperation
	began time.Time
}

func (v *progressView) update(r watchUpdate) {
	to, a := v.progress(), r.tracked
	disconnected := firstOutage(v.all)
	a.outage, a.fatal = r.outage, r.fatal
	if now := firstOutage(v.all); !to.Live() && disconnected == nil && now != nil {
		v.warn(outageNotice(now))
	} else if !to.Live() && disconnected != nil && now == nil {
		v.warn(reconnectedNotice)
	}
	if r.op == nil {
		return
	}
	var before *apiv1.Operation
	if a.fetched {
		before = a.op
	}
	a.op, a.fetched = r.op, true
	switch {
	case operationEnded(r.op):
		to.Print(labeled(operationSubject(r.op), receipt(r.op)...))
	case !to.Live():
		to.Print(progressChanges(before, r.op)...)
	}
}

func (v *progressView) draw() {
	width, height := v.progress().Size()
	var notice []screen.Line
	if err := firstOutage(v.all); err != nil {
		for _, piece := range screen.Wrap(outageNotice(err), width) {
			notice = append(notice, screen.Line{screen.Yellow.Text(piece)})
		}
	}
	var running []*apiv1.Operation
	for _, a := range v.all {
		if a.running() {
			running = append(running, a.op)
		}
	}
	v.progress().Draw(append(progressFrame(running, time.Since(v.began), width, height-len(notice)), notice...))
}

func firstOutage(all []*trackedOperation) error {
	for _, a := range all {
		if a.outage != nil {
			return a.outage
		}
	}
	return nil
}

const reconnectedNotice = "the server is back"

func outageNotice(err error) string {
	return "waiting for the server to return: " + client.Explain(err)
}

func followUpHint(op *apiv1.Operation) string {
	if op.GetApp() != "" {
		return "see `belay status " + op.GetApp() + "`"
	}
	return "see `belay cells` and `belay ps`"
}

// waitError is the error of a wait that is over, or nil. A failure outranks a timeout in the exit code,
// since waiting longer would not mend it.
func waitError(ctx context.Context, all []*trackedOperation) error {
	var failures, unfinished []screen.Line
	var open []*apiv1.Operation
	for _, a := range all {
		switch {
		case a.fatal != nil:
			failures = append(failures,
				screen.Linef("%s: cannot follow %s: %s", operationSubject(a.op), operationTitle(a.op), client.Explain(a.fatal)))
		case !operationEnded(a.op):
			open = append(open, a.op)
			unfinished = append(unfinished, screen.Linef("  %s: %s", operationSubject(a.op), progressText(a.op)))
			for _, reason := range waitReasons(a.op) {
				unfinished = append(unfinished, screen.Linef("    %s", reason))
			}
		case !operationSucceeded(a.op):
			failures = append(failures, failureLines(a.op)...)
		}
	}
	var failed error
	if len(failures) > 0 {
		failed = withCode(errors.New(joinLines(failures)))
	}
	if len(open) == 0 {
		return failed
	}
	if err := firstOutage(all); err != nil {
		unfinished = append(unfinished, screen.Linef("  %s", outageNotice(err)))
	}
	next := "The operation goes on; " + followUpHint(open[0]) + "."
	if len(open) > 1 {
		next = "The operations go on; see `belay apps`."
	}
	return errors.Join(failed, interrupted(ctx, plural(len(open), "operation")+":\n"+joinLines(unfinished)+"\n"+next))
}
