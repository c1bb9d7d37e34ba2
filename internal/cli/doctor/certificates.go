package doctor

import (
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
)

// notice is how long before its end a certificate that does not renew itself is worth a warning.
const notice = 21 * 24 * time.Hour

const (
	fixAPI        = "Restart the server, which should have renewed it."
	replaceBBS    = "Replace the file, and send the server SIGHUP."
	mendAuthority = "Check the server's clock. An authority lasts 50 years from what that showed at the first " +
		"start; outside them, it takes a new cluster."
)

var expiries = map[apiv1.ExpiryKind]struct{ what, mend string }{
	apiv1.ExpiryKind_EXPIRY_KIND_AUTHORITY:     {"the cluster's authority", mendAuthority},
	apiv1.ExpiryKind_EXPIRY_KIND_API:           {"the API's certificate", fixAPI},
	apiv1.ExpiryKind_EXPIRY_KIND_BBS:           {"its --bbs-cert", replaceBBS},
	apiv1.ExpiryKind_EXPIRY_KIND_BBS_AUTHORITY: {"its --bbs-ca", replaceBBS},
}

func certificates(r *report) {
	now := r.Cluster.GetClock().GetAnswered().AsTime()
	var lefts []time.Duration
	expiry := func(machine, what, mend string, at time.Time, renews bool) {
		left := at.Sub(now)
		lefts = append(lefts, left)
		switch {
		case left <= 0:
			r.add(Failure, machine, mend, "%s expired %s ago", what, span(left))
		case left < notice && !renews:
			r.add(Warning, machine, mend, "%s expires in %s", what, span(left))
		}
	}
	for _, m := range r.heard() {
		for _, e := range m.GetVitals().GetExpiries() {
			if kind, known := expiries[e.GetKind()]; known {
				expiry(nameOf(m), kind.what, kind.mend, e.GetExpiresAt().AsTime(), false)
			}
		}
	}
	for _, c := range r.Cluster.GetCertificates() {
		host := "host " + c.GetHost()
		mend := "Put a new pair into its secrets with `belay secret set`."
		auto := c.GetCertSecret() == ""
		if auto {
			mend = "Check that the host's DNS leads to the routers, and that the CA reaches them. belay keeps trying."
		}
		switch {
		case c.GetState() == apiv1.CertificateState_CERTIFICATE_STATE_FAILED:
			r.add(Failure, host, mend, "it has no valid certificate: %s", c.GetProblem())
			continue
		case c.GetState() == apiv1.CertificateState_CERTIFICATE_STATE_UNSERVED:
			r.add(Warning, host, "Start a router with --https.", "it asks for HTTPS, which no router takes")
		case c.GetProblem() != "":
			r.add(Warning, host, mend, "its certificate cannot be renewed: %s", c.GetProblem())
		case c.GetExpiresAt() == nil:
			r.add(Note, host, "", "its certificate waits for %s", c.GetWaiting())
		}
		if c.GetExpiresAt() != nil {
			// A CA's certificates may be short-lived, and are in order until their renewal is overdue.
			due := c.GetOrderAt().AsTime().Add(time.Hour).Before(now)
			expiry(host, "its certificate", mend, c.GetExpiresAt().AsTime(), auto && c.GetProblem() == "" && !due)
		}
	}
	if len(lefts) > 0 {
		r.passed("of %s, the first expires in %s", count(len(lefts), "certificate"), span(slices.Min(lefts)))
	}
}
