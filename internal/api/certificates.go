package api

import (
	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

func (s *service) certificateViews(*state.Snapshot, *model.App) []*apiv1.Certificate { return nil }
