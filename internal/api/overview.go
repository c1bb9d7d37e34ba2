package api

import "github.com/belay-run/belay/internal/apiv1"

type overview struct {
	apiv1.UnimplementedOverviewServiceHandler
	*service
}

func newOverview(s *service) *overview { return &overview{service: s} }

var overviewRules = map[string]rule{}
