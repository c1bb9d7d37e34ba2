package cli

import (
	"context"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/model"
)

func (s *session) awaitCertificates(context.Context, []*model.Manifest, bool) error { return nil }

func certificateLines([]*apiv1.Certificate, time.Time) []screen.Line { return nil }

type certificateJSON struct {
	Host string `json:"host"`
}

func toCertificateJSON(c *apiv1.Certificate) certificateJSON {
	return certificateJSON{Host: c.GetHost()}
}
