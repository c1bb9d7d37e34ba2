package control

import (
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// HostState says whether a host can be reached over HTTPS as its app asks.
type HostState int

// The states.
const (
	HostPending HostState = iota + 1
	HostReady
	HostFailed
	// HostUnserved says that no live router takes HTTPS.
	HostUnserved
)

// HostStanding is a HostState with its reasons.
type HostStanding struct {
	State            HostState
	Problem, Waiting string
}

// HostStanding says how one of an app's hosts stands. Any goroutine may call it.
func (c *Controller) HostStanding(s *state.Snapshot, app *model.App, host string, now time.Time) HostStanding {
	certificate := s.Certificate(host)
	standing := HostStanding{State: HostPending, Problem: certificate.GetProblem()}
	fit, behind := fits(certificate, app.Tls, now), c.routers.Load().Behind(certificate.GetChangedIn())
	if !fit && !app.Tls.Auto && standing.Problem == "" && len(certificate.GetChain()) > 0 {
		standing.Problem = "the certificate in the secret " + app.Tls.Cert + " has expired"
	}
	switch {
	case !slices.ContainsFunc(liveRouters(s), takesHTTPS):
		standing.State = HostUnserved
	case !fit && standing.Problem != "":
		standing.State = HostFailed
	case len(behind) > 0:
		standing.Waiting = "the confirmation of the routers on " + strings.Join(behind, ", ")
	case !fit && app.Tls.Auto:
		standing.Waiting = "the CA"
	case !fit || certificate.Stage != stageRedirecting:
		standing.Waiting = "the routers"
	default:
		standing.State = HostReady
	}
	return standing
}
