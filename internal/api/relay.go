package api

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
)

const (
	// answerTimeout is how long a cell gets to take up a call.
	answerTimeout = 6 * time.Second
	// callQueue bounds the calls not yet sent to one cell. When it is full, further ones are refused.
	callQueue = 64
)

// relay joins a person's logs or exec to a cell. Cells do not listen, so a call goes down the cell's watch
// and the cell calls back.
type relay struct {
	mu      sync.Mutex
	cells   map[string]chan *apiv1.WatchCellResponse
	waiting map[string]*call
}

// call is one person's line to one cell. Its channels hold nothing, so each side goes at the other's pace.
type call struct {
	cell string
	// ended is closed when the person has gone.
	ended    <-chan struct{}
	answered chan struct{}
	// from is closed when the cell has no more to say; err is then what broke the line, if anything did.
	from chan *apiv1.AnswerRequest
	err  error
	to   chan *apiv1.ExecInput
}

func newRelay() *relay {
	return &relay{cells: map[string]chan *apiv1.WatchCellResponse{}, waiting: map[string]*call{}}
}

// listen makes a cell's newest watch the one that gets its calls.
func (r *relay) listen(cell string) (calls <-chan *apiv1.WatchCellResponse, stop func()) {
	queue := make(chan *apiv1.WatchCellResponse, callQueue)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cells[cell] = queue
	return queue, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.cells[cell] == queue {
			delete(r.cells, cell)
		}
	}
}

// dial returns once the cell has taken up a call, which then lasts until ctx ends.
func (r *relay) dial(ctx context.Context, cell string, request *apiv1.Call) (*call, error) {
	request.Id = rand.Text()
	c := &call{
		cell: cell, ended: ctx.Done(), answered: make(chan struct{}),
		from: make(chan *apiv1.AnswerRequest), to: make(chan *apiv1.ExecInput),
	}
	r.mu.Lock()
	queue := r.cells[cell]
	r.waiting[request.Id] = c
	r.mu.Unlock()

	select {
	case queue <- &apiv1.WatchCellResponse{Calls: []*apiv1.Call{request}}:
	default:
		r.claim(request.Id, cell)
		if queue == nil {
			return nil, fmt.Errorf("cell %s is not connected", cell)
		}
		return nil, fmt.Errorf("cell %s is not taking calls", cell)
	}
	select {
	case <-c.answered:
		return c, nil
	case <-ctx.Done():
	case <-time.After(answerTimeout):
	}
	if r.claim(request.Id, cell) == nil {
		return c, nil // It was answered just now.
	}
	return nil, fmt.Errorf("cell %s does not answer", cell)
}

// claim returns a call to a cell, at most once.
func (r *relay) claim(id, cell string) *call {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.waiting[id]
	if c == nil || c.cell != cell {
		return nil
	}
	delete(r.waiting, id)
	return c
}

func (s *service) Answer(ctx context.Context, stream *connect.BidiStream[apiv1.AnswerRequest, apiv1.AnswerResponse]) error {
	first, err := stream.Receive()
	if err != nil {
		return err
	}
	cell := callerOf(ctx)
	c := s.relay.claim(first.GetCall(), cell.token.Machine)
	if c == nil {
		return fail(connect.CodeNotFound, "nobody is waiting for that call to this cell")
	}
	close(c.answered)

	ctx, finish := context.WithCancel(ctx)
	var group sync.WaitGroup
	defer group.Wait()
	defer finish()
	group.Go(func() {
		select {
		case <-c.ended:
			cell.hangUp()
		case <-ctx.Done():
			cell.stopReading()
		}
	})
	group.Go(func() { c.send(ctx, stream) })
	c.receive(stream)
	return nil
}

func (c *call) send(ctx context.Context, stream *connect.BidiStream[apiv1.AnswerRequest, apiv1.AnswerResponse]) {
	for {
		select {
		case input := <-c.to:
			if stream.Send(&apiv1.AnswerResponse{Input: input}) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

func (c *call) receive(stream *connect.BidiStream[apiv1.AnswerRequest, apiv1.AnswerResponse]) {
	defer close(c.from)
	for {
		message, err := stream.Receive()
		switch {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			c.err = fmt.Errorf("the line to cell %s broke", c.cell)
			return
		case message.GetError() != "":
			c.err = errors.New(message.GetError())
			return
		}
		select {
		case c.from <- message:
		case <-c.ended:
			return
		}
	}
}
