package feeds

import (
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

// PublicTable computes each step of the public route table once, for all the routers that take that step. The routers
// that keep up all take the same steps. Callers may set a message's fields, but must not change what those hold.
type PublicTable struct {
	mu      sync.Mutex
	step    tableStep
	message *apiv1.WatchRoutesResponse
}

// tableStep leads from one commit to another. The whole table is the step from zero, where no router can be, since its
// own record is stored in a later commit.
type tableStep struct {
	term     string
	from, to uint64
}

// Whole is [WholeTable].
func (s *PublicTable) Whole(c *control.Controller, now *state.Snapshot) *apiv1.WatchRoutesResponse {
	return s.take(tableStep{now.Term(), 0, now.Head.Seq}, func() *apiv1.WatchRoutesResponse {
		return WholeTable(c, now)
	})
}

// Changes is [TableChanges].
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
		s.message = work()
		s.step = step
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
