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
)

const (
	certificatePending  = apiv1.CertificateState_CERTIFICATE_STATE_PENDING
	certificateFailed   = apiv1.CertificateState_CERTIFICATE_STATE_FAILED
	certificateUnserved = apiv1.CertificateState_CERTIFICATE_STATE_UNSERVED

	// certificatePoll is how often a command that waits for certificates asks for the status.
	certificatePoll = 100 * time.Millisecond
	// rotationTimeout is how long `secret set` waits for the routers, one of which may have died.
	rotationTimeout = 5 * time.Second
	// expiresSoon is when a certificate that nothing will renew gets attention.
	expiresSoon = 14 * 24 * time.Hour

	noHTTPS = "no live router takes HTTPS; start one with --https ADDR"
)

// awaitCertificates returns once every router serves the apps' certificates, or their orders have failed.
func (s *session) awaitCertificates(ctx context.Context, apps []*model.Manifest, detach bool) error {
	var failures []screen.Line
	var unfinished error
	for _, app := range apps {
		if app.GetTls() == nil || detach {
			continue
		}
		all, err := s.awaitAppCertificates(ctx, app.GetName())
		failures = append(failures, s.reportCertificates(app.GetName(), all)...)
		if err != nil {
			unfinished = err
			break
		}
	}
	if len(failures) == 0 {
		return unfinished
	}
	return errors.Join(withCode(errors.New(joinLines(failures))), unfinished)
}

// awaitAppCertificates waits, through any outage, until none of an app's is pending. It returns the last that it heard.
func (s *session) awaitAppCertificates(ctx context.Context, app string) (all []*apiv1.Certificate, err error) {
	poll := time.NewTicker(certificatePoll)
	defer poll.Stop()
	announced := map[string]bool{}
	for {
		err := client.Retry(ctx, func(err error) { s.warn(outageNotice(err)) }, func(ctx context.Context) error {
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
				s.progress().Print(labeled(app, screen.Plain.Text("ordering a certificate for "+c.GetHost())))
			}
		}
		switch {
		case ctx.Err() != nil:
			return all, interrupted(ctx, "the certificates of "+app+":\n"+
				joinLines(append(waiting, screen.Linef("The work goes on; see `belay status %s`.", app))))
		case err != nil:
			return all, withCode(fmt.Errorf("%s: cannot follow its certificates: %s", app, client.Explain(err)))
		case len(waiting) == 0:
			return all, nil
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
		}
	}
}

// reportCertificates prints how those stand that are no longer pending, but returns the failures.
func (s *session) reportCertificates(app string, all []*apiv1.Certificate) (failures []screen.Line) {
	now := time.Now()
	for _, c := range all {
		switch c.GetState() {
		case certificatePending:
		case certificateUnserved:
			s.warn(app + " has tls, but " + noHTTPS)
			return nil
		case certificateFailed:
			failures = append(failures,
				screen.Linef("%s: no certificate for %s: %s", app, c.GetHost(), c.GetProblem()), failedOrderLine(c, now))
		default:
			s.progress().Print(labeled(app,
				screen.Plain.Textf("%s has a certificate, %s", c.GetHost(), validity(c, now))))
			if c.GetProblem() != "" {
				s.warn(fmt.Sprintf("%s: %s keeps that one, since %s", app, c.GetHost(), c.GetProblem()))
			}
		}
	}
	return failures
}

func failedOrderLine(c *apiv1.Certificate, now time.Time) screen.Line {
	text := "  Meanwhile plain HTTP is not redirected."
	if c.GetExpiresAt() != nil {
		text = "  Meanwhile it keeps its last one, " + validity(c, now) + "."
	}
	if c.GetOrderAt() != nil {
		text += fmt.Sprintf(" The order is tried again in %s, or at the next apply if the CA's limits allow.",
			age(c.GetOrderAt().AsTime().Sub(now)))
	}
	return screen.Linef("%s", text)
}

// showRotation says what a secret's new value has done to the hosts that are served with it. The value is
// stored whether or not that can be found out.
func (s *session) showRotation(ctx context.Context, secret string) {
	ctx, cancel := untilTimeout(ctx, rotationTimeout)
	defer cancel()
	secrets, _ := call(ctx, s, rpc.ListSecrets, &apiv1.ListSecretsRequest{})
	i := slices.IndexFunc(secrets.GetSecrets(), func(listed *apiv1.Secret) bool { return listed.GetName() == secret })
	if i < 0 {
		return
	}
	uses := func(c *apiv1.Certificate) bool { return c.GetCertSecret() == secret || c.GetKeySecret() == secret }
	for _, app := range secrets.GetSecrets()[i].GetApps() {
		status, _ := call(ctx, s, rpc.GetStatus, &apiv1.GetStatusRequest{App: app})
		if !slices.ContainsFunc(status.GetCertificates(), uses) {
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
			s.out.Print(labeled(app, screen.Plain.Text(text)))
		}
	}
}

func validity(c *apiv1.Certificate, now time.Time) string {
	end := c.GetExpiresAt().AsTime()
	if end.Before(now) {
		return fmt.Sprintf("expired on %s (%s ago)", end.Format(time.DateOnly), age(now.Sub(end)))
	}
	return fmt.Sprintf("valid until %s (%s)", end.Format(time.DateOnly), age(end.Sub(now)))
}

func certificateLines(all []*apiv1.Certificate, now time.Time) []screen.Line {
	if len(all) == 0 {
		return nil
	}
	var lines []screen.Line
	for _, c := range all {
		line := screen.Line{screen.Plain.Text(c.GetHost() + ": "), stateSpan(enumWord(c.GetState()))}
		if c.GetExpiresAt() != nil {
			style := screen.Plain
			if c.GetOrderAt() == nil && c.GetExpiresAt().AsTime().Sub(now) < expiresSoon {
				style = screen.Yellow
			}
			line = append(line, screen.Plain.Text(", "), style.Text(validity(c, now)),
				screen.Plain.Text(", issued by "+c.GetIssuer()))
		}
		if c.GetOrderAt() != nil {
			line = append(line, screen.Plain.Text("; next order in "+age(c.GetOrderAt().AsTime().Sub(now))))
		}
		lines = append(lines, line)
		for _, note := range certificateNotes(c) {
			lines = append(lines, screen.Line{screen.Yellow.Text("  " + note)})
		}
	}
	return statusField("HTTPS", "", lines...)
}

func certificateNotes(c *apiv1.Certificate) (notes []string) {
	if c.GetState() == certificateUnserved {
		notes = append(notes, noHTTPS)
	}
	if c.GetWaiting() != "" {
		notes = append(notes, "waiting for "+c.GetWaiting())
	}
	if c.GetProblem() != "" {
		notes = append(notes, c.GetProblem())
	}
	return notes
}

type certificateJSON struct {
	Host  string `json:"host"`
	State string `json:"state"`
	// Source is "auto" or "secret".
	Source      string     `json:"source"`
	Issuer      string     `json:"issuer"`
	ExpiresAt   *time.Time `json:"expires_at"`
	NextOrderAt *time.Time `json:"next_order_at"`
	Problem     string     `json:"problem"`
	Waiting     string     `json:"waiting"`
}

func toCertificateJSON(c *apiv1.Certificate) certificateJSON {
	source := "auto"
	if c.GetCertSecret() != "" {
		source = "secret"
	}
	return certificateJSON{
		Host:        c.GetHost(),
		State:       enumWord(c.GetState()),
		Source:      source,
		Issuer:      c.GetIssuer(),
		ExpiresAt:   optionalTime(c.GetExpiresAt()),
		NextOrderAt: optionalTime(c.GetOrderAt()),
		Problem:     c.GetProblem(),
		Waiting:     c.GetWaiting(),
	}
}
