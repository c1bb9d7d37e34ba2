package manifest

import "github.com/belay-run/belay/internal/model"

func (d *document) source(v value, _ *model.Manifest) *model.Source {
	d.fail(v, "this version of belay does not have this field", "remove it")
	return nil
}

func (w *writer) source(s *model.Source) { w.text("source", s.GetDigest()) }
