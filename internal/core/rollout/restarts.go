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
	return r.Between(instance.Revision, revision) ||
		instance.Assigned() && !r.cell(instance.Cell).TakesPolicy(r.spec(instance.Revision), r.spec(revision))
}
