package lifecycle

import (
	"iter"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

// World is all that the rules may know beyond the app itself.
type World struct {
	Now time.Time
	// Seq is the commit that will store the plan.
	Seq     uint64
	NewID   func() string
	Cell    func(name string) *model.Cell
	Spec    func(app string, revision int32) *model.Spec
	Routers Routers
	// GuestDelay is the least time between the unrouting and the release of a guest's instance, whose
	// own routers cannot confirm.
	GuestDelay time.Duration
	// TasksOn names the tasks that have a process on a cell.
	TasksOn func(cell string) []string
	// MayHaveRun reports whether commits that were lost may have given a pending instance to a cell.
	MayHaveRun func(id string) bool
	// Strays are the processes that cells run and that no slot or task has.
	Strays iter.Seq[*model.Stray]
	// HeardSince reports whether a cell has reported since the event of this number.
	HeardSince func(cell string, event uint64) bool
}

// App is an app with its slots, in the order of their indices.
type App struct {
	*model.App
	Slots []*model.Slot
	// Outstanding is set for an app that has rules of its own. It counts what an operation still waits for
	// there, and says why.
	Outstanding func(*model.Operation) (int32, []string)
	// Tasks says, for an operation's sake, what its gate waits for, or once it is deleted which of its releases
	// and jobs have yet to exit.
	Tasks []string
}

// Plan is what should change.
type Plan struct {
	// App is nil if the app's record stays as it is.
	App *model.App
	// Slots are those that changed. One with no instance left is to be deleted.
	Slots []*model.Slot
	Holds []*model.PortHold
	// Failure is the crash that fails the deploy of its revision.
	Failure *model.Crash
}

// planner applies rules to working copies, and collects the plan.
type planner struct {
	World
	// app is stored as its slots see it.
	app, stored *model.App
	slots       []*slot
	plan        Plan
	timers      Timers
	watch       Watch
	doubted     *bool
	restarts    *Restarts
}

// slot is a working copy. It shares the stored value until edit is called, so a rule calls that before
// it changes anything, and takes its pointers afterwards.
type slot struct {
	*model.Slot
	edited bool
}

func (s *slot) edit() {
	if !s.edited {
		s.Slot, s.edited = proto.CloneOf(s.Slot), true
	}
}

func newPlanner(w World, app App) *planner {
	p := &planner{World: w, app: Meanwhile(app.App), stored: app.App, slots: make([]*slot, len(app.Slots))}
	copies := make([]slot, len(app.Slots))
	for i, stored := range app.Slots {
		copies[i].Slot = stored
		p.slots[i] = &copies[i]
	}
	return p
}

func (p *planner) editApp() {
	if p.plan.App == nil {
		p.app = proto.CloneOf(p.app)
		p.plan.App = p.app
	}
}

func (p *planner) finish() Plan {
	for _, s := range p.slots {
		if s.edited {
			p.plan.Slots = append(p.plan.Slots, s.Slot)
		}
	}
	if p.plan.App != nil {
		p.plan.App = Regate(p.stored, p.plan.App)
	}
	return p.plan
}

func (p *planner) spec(revision int32) *model.Spec { return p.Spec(p.app.Name, revision) }

func (p *planner) stamp() *timestamppb.Timestamp { return timestamppb.New(p.Now) }

// wanted reports whether the app should have an instance in this slot. A guest hands its slots over one
// by one, through Adopt, and keeps the others itself.
func (p *planner) wanted(s *slot) bool {
	return s.Index < p.app.Instances && (!p.app.Guest || s.Current != nil)
}

func (p *planner) onLostCell(instance *model.Instance) bool {
	return instance.GetCell() != "" && p.Cell(instance.Cell).GetLost()
}

func (p *planner) onCordonedCell(instance *model.Instance) bool {
	return instance.GetCell() != "" && p.Cell(instance.Cell).GetCordoned()
}
