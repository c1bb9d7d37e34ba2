package control

import (
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/state"
)

// checkCellVersions refuses a field that some cell would silently ignore.
func checkCellVersions(s *state.Snapshot, m *model.Manifest) error {
	field := m.Spec.V2Field()
	if field == "" {
		return nil
	}
	for cell := range s.Cells() {
		if cell.Abilities.GetDefaults() < model.Defaults_DEFAULTS_V2 {
			return refusal.Conflict("%s sets %s, which the cell %s is too old to honour; "+
				"upgrade that cell first, or forget it if it is gone",
				m.Name, field, cell.Name)
		}
	}
	return nil
}
