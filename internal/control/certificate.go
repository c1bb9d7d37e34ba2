package control

import (
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

func checkTLS(*state.Tx, *model.App) error { return nil }
