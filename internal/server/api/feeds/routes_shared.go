package feeds

import (
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

// PublicTable works a step of the public table out once for all routers that take it, as those that keep up do.
type PublicTable struct {
	mu      sync.Mutex
	step    tableStep
	message *apiv1.WatchRoutesResponse
}

// tableStep is from zero for the whole table. A router has been stored, so none follows on from there.
type tableStep struct {
	term     string
	from, to uint64
}

// Whole is WholeTable, and changes is TableChanges. Their callers may set the message's fields, but not change what
// those hold.
func (s *PublicTable) Whole(c *control.Controller, now *state.Snapshot) *apiv1.WatchRoutesResponse {
	return s.take(tableStep{now.Term(), 0, now.Head.Seq}, func() *apiv1.WatchRoutesResponse {
		return WholeTable(c, now)
	})
}

func (s *PublicTable) Changes(
	c *control.Controller, last *state.Snapshot, update state.Update,
) *apiv1.WatchRoutesResponse {
	return s.take(tableStep{last.Term(), last.Head.Seq, update.Snapshot.Head.Seq}, func() *apiv1.WatchRoutesResponse {
		return TableChanges(c, last, update)
	})
}

func (s *PublicTable) take(step tableStep, work func() *apiv1.WatchRoutesResponse) *apiv1.WatchRoutesResponse {
	s.mu.Lock()
	defer s.mu.Unlock()
	if step != s.step {
		s.message, s.step = work(), step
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
