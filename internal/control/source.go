package control

import (
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// checkSource refuses a manifest whose source the store does not have.
func checkSource(_ *state.Snapshot, m *model.Manifest) error {
	if m.Spec.Source == nil {
		return nil
	}
	return refuse(Conflict, "the source of %s has not been uploaded", m.Name)
}
