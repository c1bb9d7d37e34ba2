package api

import (
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/state"
)

// sharedChanges works a step of the public table out once for all routers that take it, as those that keep up do.
type sharedChanges struct {
	mu      sync.Mutex
	step    tableStep
	message *apiv1.WatchRoutesResponse
}

type tableStep struct {
	term     string
	from, to uint64
}

// changes is tableChanges. The caller may set the message's fields, but not change what they hold.
func (s *sharedChanges) changes(c *control.Controller, last *state.Snapshot, update state.Update) *apiv1.WatchRoutesResponse {
	s.mu.Lock()
	defer s.mu.Unlock()
	if step := (tableStep{last.Term(), last.Head.Seq, update.Snapshot.Head.Seq}); step != s.step {
		s.message, s.step = tableChanges(c, last, update), step
	}
	if s.message == nil {
		return nil
	}
	own := new(apiv1.WatchRoutesResponse)
	s.message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		own.ProtoReflect().Set(field, value)
		return true
	})
	return own
}
