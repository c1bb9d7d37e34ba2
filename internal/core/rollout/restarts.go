package rollout

import "github.com/belay-run/belay/internal/core/model"

// Restarts says which instances of an app a change of revision replaces. It compares each two templates once.
type Restarts struct {
	spec  func(revision int32) *model.Spec
	cell  func(name string) *model.Cell
	known map[[2]int32]bool
}

// NewRestarts takes the specs of one app's revisions, and the cells.
func NewRestarts(spec func(revision int32) *model.Spec, cell func(name string) *model.Cell) *Restarts {
	return &Restarts{spec: spec, cell: cell, known: map[[2]int32]bool{}}
}

// Between reports whether the templates of two revisions differ.
func (r *Restarts) Between(from, to int32) bool {
	differ, known := r.known[[2]int32{from, to}]
	if !known {
		differ = model.NeedsRestart(r.spec(from), r.spec(to))
		r.known[[2]int32{from, to}] = differ
	}
	return differ
}

// Needed reports whether an instance must be replaced to have a revision.
func (r *Restarts) Needed(instance *model.Instance, revision int32) bool {
	if instance.Revision == revision {
		return false
	}
	if r.Between(instance.Revision, revision) {
		return true
	}
	from, to := r.spec(instance.Revision), r.spec(revision)
	return instance.Assigned() && !r.cell(instance.Cell).TakesPolicy(from, to) || startedTooSlowly(instance, from, to)
}

// startedTooSlowly reports whether a shorter start_timeout is less than an instance took to turn ready. A new
// instance must then show that the time is enough. Otherwise the deploy would pass, and the next crash be for good.
func startedTooSlowly(instance *model.Instance, from, to *model.Spec) bool {
	limit := to.StartTimeout.AsDuration()
	return limit < from.StartTimeout.AsDuration() && instance.ReadyAt != nil &&
		instance.ReadyAt.AsTime().Sub(instance.CreatedAt.AsTime()) > limit
}
