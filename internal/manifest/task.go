package manifest

import "github.com/belay-run/belay/internal/model"

// taskFields reads what an app runs as tasks.
func (d *document) taskFields(*model.Spec) fields {
	missing := func(v value) { d.fail(v, "this version of belay does not have this field", "remove it") }
	return fields{"release": missing, "jobs": missing}
}

func (w *writer) tasks(*model.Spec) {}
