package api

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// This file has what people and routers are told of certificates, and who may choose a host's.

var certificateStates = map[control.HostState]apiv1.CertificateState{
	control.HostPending:  apiv1.CertificateState_CERTIFICATE_STATE_PENDING,
	control.HostReady:    apiv1.CertificateState_CERTIFICATE_STATE_READY,
	control.HostFailed:   apiv1.CertificateState_CERTIFICATE_STATE_FAILED,
	control.HostUnserved: apiv1.CertificateState_CERTIFICATE_STATE_UNSERVED,
}

func (s *service) certificateViews(snapshot *state.Snapshot, app *model.App) (views []*apiv1.Certificate) {
	for _, host := range app.SecureHosts() {
		c, standing := snapshot.Certificate(host), s.control.HostStanding(snapshot, app, host, time.Now())
		view := &apiv1.Certificate{
			Host: host, State: certificateStates[standing.State], CertSecret: app.Tls.Cert, KeySecret: app.Tls.Key,
			Issuer: cut(c.GetIssuer(), maxReasonBytes), ExpiresAt: c.GetExpiresAt(), Problem: standing.Problem, Waiting: standing.Waiting,
		}
		if app.Tls.Auto {
			if view.OrderAt = c.GetRetryAt(); view.OrderAt == nil {
				view.OrderAt = c.GetRenewAt()
			}
		}
		views = append(views, view)
	}
	return views
}

// secureHost is a host as a public router has it. One that takes no HTTPS only answers challenges.
func secureHost(c *model.Certificate, router *model.Router) *apiv1.SecureHost {
	host := &apiv1.SecureHost{Host: c.Host, ChallengeToken: c.Challenge.GetToken(), KeyAuthorization: c.Challenge.GetKeyAuthorization()}
	if router.HttpsAddress != "" && c.Stage != model.CertificateStage_CERTIFICATE_STAGE_UNSPECIFIED {
		host.Chain, host.Key, host.Redirect = c.Chain, c.Key, c.Stage == model.CertificateStage_CERTIFICATE_STAGE_REDIRECTING
	}
	return host
}

// withSecureHosts adds them to a public router's message, which may be nil: all of them to a whole table, and
// otherwise those that an update has changed.
func withSecureHosts(message *apiv1.WatchRoutesResponse, router *model.Router, last *state.Snapshot, update state.Update) *apiv1.WatchRoutesResponse {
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
			message = &apiv1.WatchRoutesResponse{Position: position(update.Snapshot)}
		}
		if c.Public() {
			message.SecureHosts = append(message.SecureHosts, secureHost(c, router))
		} else {
			message.RemovedSecureHosts = append(message.RemovedSecureHosts, host)
		}
	}
	return message
}

// checkHostTLS keeps a token from choosing the certificate with which another's app is served, be it on a host
// that they share by paths or under a wildcard. It may keep to what the host has already.
func checkHostTLS(s *state.Snapshot, token *model.Token, manifests []*model.Manifest) error {
	if !slices.ContainsFunc(manifests, func(m *model.Manifest) bool { return m.GetTls() != nil }) {
		return nil
	}
	// A request for a host may go to the wildcard's app, and a wildcard's certificate may serve a host under it.
	exact, covering := map[string]bool{}, map[string]bool{}
	for app := range s.Apps() {
		if !control.Reaches(token, app.Name) {
			for _, host := range model.Hosts(app.Routes) {
				exact[host], covering[wildcardOver(host)] = true, true
			}
		}
	}
	for _, m := range manifests {
		if m.GetTls() == nil {
			continue
		}
		members := max(m.GetInstances(), s.App(m.Name).GetInstances(), 1)
		for _, host := range model.Hosts(slices.Concat(m.Routes, m.Spec.MemberRoutes(m.Name, min(members, model.MaxMembers)))) {
			if (exact[host] || exact[wildcardOver(host)] || covering[host]) && !proto.Equal(control.HostTLS(s, host), m.Tls) {
				return fail(connect.CodePermissionDenied, fmt.Sprintf(
					"%s cannot choose the certificate of %s, which also serves an app that this token does not reach; apply it once with a token that reaches both",
					m.Name, model.Quote(host)))
			}
		}
	}
	return nil
}

func wildcardOver(host string) string {
	_, parent, _ := strings.Cut(host, ".")
	return "*." + parent
}
