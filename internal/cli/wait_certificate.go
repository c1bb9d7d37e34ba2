package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// certificatePoll is how often a command that waits for certificates asks for the status.
	certificatePoll = 100 * time.Millisecond
	// rotationTimeout is how long `secret set` waits for the routers, one of which may have died.
	rotationTimeout = 5 * time.Second
)

// awaitCertificates returns once every router serves the apps' certificates, or their orders have failed.
func (s *session) awaitCertificates(ctx context.Context, apps []*model.Manifest) error {
	var failures []screen.Line
	for _, app := range apps {
		if app.GetTls() == nil || s.detach {
			continue
		}
		all, err := s.awaitAppCertificates(ctx, app.GetName())
		failures = append(failures, s.reportCertificates(app.GetName(), all)...)
		if err != nil {
			return errors.Join(linesError(failures), err)
		}
	}
	return linesError(failures)
}

// awaitAppCertificates waits, through any outage, until none of an app's certificates is pending. It returns them as
// it last saw them.
func (s *session) awaitAppCertificates(ctx context.Context, app string) (all []*apiv1.Certificate, err error) {
	announced := map[string]bool{}
	for {
		err := client.Retry(ctx, s.warnOfOutage, func(ctx context.Context) error {
			status, err := call(ctx, s, rpc.GetStatus, &apiv1.GetStatusRequest{App: app})
			if err == nil {
				all = status.GetCertificates()
			}
			return err
		})
		var waiting []screen.Line
		for _, c := range all {
			if c.GetState() != certificatePending {
				continue
			}
			waiting = append(waiting, screen.Linef("  %s: waiting for %s", c.GetHost(), c.GetWaiting()))
			if c.GetCertSecret() == "" && c.GetExpiresAt() == nil && !announced[c.GetHost()] {
				announced[c.GetHost()] = true
				s.reportf(app, "ordering a certificate for %s", c.GetHost())
			}
		}
		switch {
		case ctx.Err() != nil:
			waiting = append(waiting, screen.Linef("The work goes on; see `belay status %s`.", app))
			return all, interrupted(ctx, "the certificates of "+app+":\n"+joinLines(waiting))
		case err != nil:
			return all, withCode(fmt.Errorf("%s: cannot follow its certificates: %s", app, client.Explain(err)))
		case len(waiting) == 0:
			return all, nil
		}
		wait.For(ctx, certificatePoll)
	}
}

// reportCertificates prints the certificates that are ready, and returns lines about those that have failed.
func (s *session) reportCertificates(app string, all []*apiv1.Certificate) (failures []screen.Line) {
	now := time.Now()
	for _, c := range all {
		switch c.GetState() {
		case certificatePending:
		case certificateUnserved:
			s.warn(app + " has tls, but " + noHTTPS)
			return nil
		case certificateFailed:
			problem := screen.Linef("%s: no certificate for %s: %s", app, c.GetHost(), c.GetProblem())
			failures = append(failures, problem, failedOrderLine(c, now))
		default:
			s.reportf(app, "%s has a certificate, %s", c.GetHost(), validity(c, now))
			if c.GetProblem() != "" {
				s.warnf("%s: %s keeps that one, since %s", app, c.GetHost(), c.GetProblem())
			}
		}
	}
	return failures
}

// showRotation says what a secret's new value has done to the hosts that are served with it. The value is
// stored whether or not that can be found out.
func (s *session) showRotation(ctx context.Context, secret string) {
	ctx, cancel := untilTimeout(ctx, rotationTimeout)
	defer cancel()
	secrets := tryList(ctx, s, rpc.ListSecrets).GetSecrets()
	i := slices.IndexFunc(secrets, func(listed *apiv1.Secret) bool { return listed.GetName() == secret })
	if i < 0 {
		return
	}
	uses := func(c *apiv1.Certificate) bool { return c.GetCertSecret() == secret || c.GetKeySecret() == secret }
	for _, app := range secrets[i].GetApps() {
		if !slices.ContainsFunc(s.tryStatus(ctx, app).GetCertificates(), uses) {
			continue
		}
		all, _ := s.awaitAppCertificates(ctx, app)
		for _, c := range all {
			text := fmt.Sprintf("%s has the new certificate, %s", c.GetHost(), validity(c, time.Now()))
			if c.GetProblem() != "" {
				text = fmt.Sprintf("%s keeps its certificate for now, since %s", c.GetHost(), c.GetProblem())
			} else if c.GetState() == certificatePending {
				text += ", and waits for " + c.GetWaiting()
			}
			s.reportf(app, "%s", text)
		}
	}
}
