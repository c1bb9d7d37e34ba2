package certs

import (
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// State says whether a host can be reached over HTTPS as its app asks.
type State int

// The states.
const (
	Pending State = iota + 1
	Ready
	Failed
	// Unserved says that no live router takes HTTPS.
	Unserved
)

// Status is a State with its reasons.
type Status struct {
	State            State
	Problem, Waiting string
}

// StatusOf returns the status of one of an app's hosts.
func StatusOf(s *state.Snapshot, routers lifecycle.Routers, app *model.App, host string, now time.Time) Status {
	certificate := s.Certificate(host)
	status := Status{State: Pending, Problem: certificate.GetProblem()}
	fit := usable(certificate, app.Tls, now)
	behind := routers.Behind(certificate.GetChangedIn())
	if !fit && !app.Tls.Auto && status.Problem == "" && len(certificate.GetChain()) > 0 {
		status.Problem = "the certificate in the secret " + app.Tls.Cert + " has expired"
	}
	switch {
	case !slices.ContainsFunc(liveRouters(s), takesHTTPS):
		status.State = Unserved
	case !fit && status.Problem != "":
		status.State = Failed
	case len(behind) > 0:
		status.Waiting = "the confirmation of the routers on " + strings.Join(behind, ", ")
	case !fit && app.Tls.Auto:
		status.Waiting = "the CA"
	case !fit || certificate.Stage != stageRedirecting:
		status.Waiting = "the routers"
	default:
		status.State = Ready
	}
	return status
}
