package views

import (
	"cmp"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/certs"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

var certificateStates = map[certs.State]apiv1.CertificateState{
	certs.Pending:  apiv1.CertificateState_CERTIFICATE_STATE_PENDING,
	certs.Ready:    apiv1.CertificateState_CERTIFICATE_STATE_READY,
	certs.Failed:   apiv1.CertificateState_CERTIFICATE_STATE_FAILED,
	certs.Unserved: apiv1.CertificateState_CERTIFICATE_STATE_UNSERVED,
}

// Certificates shows the certificate of each host that an app serves with TLS.
func Certificates(controller *control.Controller, s *state.Snapshot, app *model.App) (views []*apiv1.Certificate) {
	for _, host := range app.SecureHosts() {
		c := s.Certificate(host)
		status := certs.StatusOf(s, controller.Machines.Routers(), app, host, time.Now())
		view := &apiv1.Certificate{
			Host:       host,
			State:      certificateStates[status.State],
			CertSecret: app.Tls.Cert,
			KeySecret:  app.Tls.Key,
			Issuer:     Truncate(c.GetIssuer(), MaxReasonBytes),
			ExpiresAt:  c.GetExpiresAt(),
			Problem:    status.Problem,
			Waiting:    status.Waiting,
		}
		if app.Tls.Auto {
			view.OrderAt = cmp.Or(c.GetRetryAt(), c.GetRenewAt())
		}
		views = append(views, view)
	}
	return views
}
