package feeds

import (
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/state"
)

// secureHost is a host as a public router has it. One that takes no HTTPS only answers challenges.
func secureHost(c *model.Certificate, router *model.Router) *apiv1.SecureHost {
	host := &apiv1.SecureHost{
		Host:             c.Host,
		ChallengeToken:   c.Challenge.GetToken(),
		KeyAuthorization: c.Challenge.GetKeyAuthorization(),
	}
	if router.HttpsAddress != "" && c.Stage != model.CertificateStage_CERTIFICATE_STAGE_UNSPECIFIED {
		host.Chain = c.Chain
		host.Key = c.Key
		host.Redirect = c.Stage == model.CertificateStage_CERTIFICATE_STAGE_REDIRECTING
	}
	return host
}

// WithSecureHosts adds the hosts' certificates and challenges to a public router's message, which may be nil. A whole
// table gets all of them, and any other message those that the update has changed.
func WithSecureHosts(
	message *apiv1.WatchRoutesResponse, router *model.Router, last *state.Snapshot, update state.Update,
) *apiv1.WatchRoutesResponse {
	if router.Proxy {
		return message
	}
	if message.GetComplete() {
		for c := range update.Snapshot.Certificates() {
			if c.Public() {
				message.SecureHosts = append(message.SecureHosts, secureHost(c, router))
			}
		}
		return message
	}
	seen := map[string]bool{}
	for change := range update.Changes() {
		host, ok := strings.CutPrefix(change.Name, state.CertificatePrefix)
		if change.Kind != state.KindAcmeItem || !ok || seen[host] {
			continue
		}
		seen[host] = true
		c := update.Snapshot.Certificate(host)
		if c.GetChangedIn() == last.Certificate(host).GetChangedIn() {
			continue
		}
		if message == nil {
			message = &apiv1.WatchRoutesResponse{Position: views.Position(update.Snapshot)}
		}
		if c.Public() {
			message.SecureHosts = append(message.SecureHosts, secureHost(c, router))
		} else {
			message.RemovedSecureHosts = append(message.RemovedSecureHosts, host)
		}
	}
	return message
}
