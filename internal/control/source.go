package control

import (
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

func checkSource(*state.Snapshot, *model.Manifest) error { return nil }
