package doctor

import (
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
)

// expiryWarning is how long before its end a certificate that does not renew itself is worth a warning.
const expiryWarning = 21 * 24 * time.Hour

const (
	fixAPI       = "Restart the server, which should have renewed it."
	fixBBS       = "Replace the file, and send the server SIGHUP."
	fixAuthority = "Check the server's clock. An authority lasts 50 years from what that showed at the first " +
		"start; outside them, it takes a new cluster."
)

var expiries = map[apiv1.ExpiryKind]struct{ what, fix string }{
	apiv1.ExpiryKind_EXPIRY_KIND_AUTHORITY:     {"the cluster's authority", fixAuthority},
	apiv1.ExpiryKind_EXPIRY_KIND_API:           {"the API's certificate", fixAPI},
	apiv1.ExpiryKind_EXPIRY_KIND_BBS:           {"its --bbs-cert", fixBBS},
	apiv1.ExpiryKind_EXPIRY_KIND_BBS_AUTHORITY: {"its --bbs-ca", fixBBS},
}

func checkCertificates(r *report) {
	now := r.Cluster.GetClock().GetAnswered().AsTime()
	var remaining []time.Duration
	expiry := func(machine, what, fix string, at time.Time, renews bool) {
		left := at.Sub(now)
		remaining = append(remaining, left)
		switch {
		case left <= 0:
			r.add(Failure, machine, fix, "%s expired %s ago", what, formatDuration(left))
		case left < expiryWarning && !renews:
			r.add(Warning, machine, fix, "%s expires in %s", what, formatDuration(left))
		}
	}
	for _, m := range r.responding() {
		for _, e := range m.GetVitals().GetExpiries() {
			if kind, known := expiries[e.GetKind()]; known {
				expiry(machineName(m), kind.what, kind.fix, e.GetExpiresAt().AsTime(), false)
			}
		}
	}
	for _, c := range r.Cluster.GetCertificates() {
		host := "host " + c.GetHost()
		fix := "Put a new pair into its secrets with `belay secret set`."
		auto := c.GetCertSecret() == ""
		if auto {
			fix = "Check that the host's DNS leads to the routers, and that the CA reaches them. belay keeps trying."
		}
		switch {
		case c.GetState() == apiv1.CertificateState_CERTIFICATE_STATE_FAILED:
			r.add(Failure, host, fix, "it has no valid certificate: %s", c.GetProblem())
			continue
		case c.GetState() == apiv1.CertificateState_CERTIFICATE_STATE_UNSERVED:
			r.add(Warning, host, "Start a router with --https.", "it asks for HTTPS, which no router takes")
		case c.GetProblem() != "":
			r.add(Warning, host, fix, "its certificate cannot be renewed: %s", c.GetProblem())
		case c.GetExpiresAt() == nil:
			r.add(Note, host, "", "its certificate waits for %s", c.GetWaiting())
		}
		if c.GetExpiresAt() != nil {
			// A CA's certificates may be short-lived, and are in order until their renewal is overdue.
			due := c.GetOrderAt().AsTime().Add(time.Hour).Before(now)
			expiry(host, "its certificate", fix, c.GetExpiresAt().AsTime(), auto && c.GetProblem() == "" && !due)
		}
	}
	if len(remaining) > 0 {
		r.passed("of %s, the first expires in %s",
			plural(len(remaining), "certificate"), formatDuration(slices.Min(remaining)))
	}
}
