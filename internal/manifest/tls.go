package manifest

import "github.com/belay-run/belay/internal/model"

func (d *document) tls(v value) *model.Tls {
	d.fail(v, "this version of belay does not have this field", "remove it")
	return nil
}

func (w *writer) tls(*model.Tls) {}
