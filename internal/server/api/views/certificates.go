package views

import (
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

var certificateStates = map[control.HostState]apiv1.CertificateState{
	control.HostPending:  apiv1.CertificateState_CERTIFICATE_STATE_PENDING,
	control.HostReady:    apiv1.CertificateState_CERTIFICATE_STATE_READY,
	control.HostFailed:   apiv1.CertificateState_CERTIFICATE_STATE_FAILED,
	control.HostUnserved: apiv1.CertificateState_CERTIFICATE_STATE_UNSERVED,
}

func Certificates(controller *control.Controller, s *state.Snapshot, app *model.App) (views []*apiv1.Certificate) {
	for _, host := range app.SecureHosts() {
		c, standing := s.Certificate(host), controller.HostStanding(s, app, host, time.Now())
		view := &apiv1.Certificate{
			Host:       host,
			State:      certificateStates[standing.State],
			CertSecret: app.Tls.Cert,
			KeySecret:  app.Tls.Key,
			Issuer:     Truncate(c.GetIssuer(), MaxReasonBytes),
			ExpiresAt:  c.GetExpiresAt(),
			Problem:    standing.Problem,
			Waiting:    standing.Waiting,
		}
		if app.Tls.Auto {
			view.OrderAt = c.GetRetryAt()
			if view.OrderAt == nil {
				view.OrderAt = c.GetRenewAt()
			}
		}
		views = append(views, view)
	}
	return views
}
