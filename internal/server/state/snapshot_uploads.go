package state

import (
	"iter"

	"github.com/belay-run/belay/internal/core/model"
)

// Upload finds an upload by its digest.
func (s *Snapshot) Upload(digest string) *model.Upload {
	return uploads.Get(s, digest)
}

// Uploads lists the uploads.
func (s *Snapshot) Uploads() iter.Seq[*model.Upload] { return uploads.List(s, "") }

// Sources yields the source of every revision, task and run that has one, after the name of its app.
func (s *Snapshot) Sources() iter.Seq2[string, *model.Source] {
	type holder interface {
		GetApp() string
		GetSpec() *model.Spec
	}
	return func(yield func(string, *model.Source) bool) {
		for _, kind := range []Kind{KindRevision, KindTask, KindRun} {
			for _, record := range s.tables[kind].Under("") {
				h := record.(holder)
				if source := h.GetSpec().GetSource(); source != nil && !yield(h.GetApp(), source) {
					return
				}
			}
		}
	}
}
