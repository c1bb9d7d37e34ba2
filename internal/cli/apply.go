package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest"
)

// Apply uploads the sources, stores the manifests, waits and prints the apps' URLs, as `belay apply` does. It
// handles no signal: when ctx ends it returns ctx's cause. If stdout is a terminal's *os.File, progress
// is redrawn in place, and whatever else is written to that terminal meanwhile may be overwritten.
func Apply(ctx context.Context, c *client.Client, bundle manifest.Bundle, stdout, stderr io.Writer) error {
	s := newSession(stdout, stderr)
	s.client = c
	return s.apply(ctx, bundle, false, false)
}

func (s *session) apply(ctx context.Context, bundle manifest.Bundle, pull, detach bool) error {
	s.warn(bundle.Warnings...)
	sources, err := s.hashSources(ctx, bundle)
	if err != nil {
		return err
	}
	for _, source := range sources {
		if err := s.upload(ctx, source); err != nil {
			return err
		}
	}
	response, err := write(ctx, s, rpc.Apply, &apiv1.ApplyRequest{
		Manifests: bundle.Apps,
		Secrets:   bundle.Secrets,
		Pull:      pull,
	})
	if err != nil {
		return err
	}
	s.warn(response.GetWarnings()...)
	s.progress().Print(secretLines(bundle, response.GetChangedSecrets(), "stored")...)
	changes := response.GetChanges()
	var all []*trackedOperation
	var broken []error
	byApp := make(map[string]*trackedOperation)
	for _, change := range changes {
		app := change.GetAfter().GetName()
		s.progress().Print(labeled(app, screen.Plain.Text(appliedSummary(change))))
		switch {
		case change.GetAfter().GetSpec().GetStateful().GetPaused():
			s.progress().Print(labeled(app, screen.Plain.Text("its manifest pauses it, so nothing is waited for")))
		case change.GetOperation() != 0:
			byApp[app] = trackOperation(change.GetOperation(), app, "")
			all = append(all, byApp[app])
		case change.GetFailure() != nil:
			broken = append(broken, withCode(errors.New(joinLines(failedStartLines(app, change.GetFailure())))))
		}
	}
	err = errors.Join(append(broken, s.awaitOperations(ctx, all, detach))...)

	var routed []*model.Manifest
	for _, change := range changes {
		works := change.GetFailure() == nil
		if a := byApp[change.GetAfter().GetName()]; a != nil {
			works = detach || operationSucceeded(a.op)
		}
		if works && (len(change.GetAfter().GetRoutes()) > 0 || change.GetAfter().GetTls() != nil) {
			routed = append(routed, change.GetAfter())
		}
	}
	err = errors.Join(err, s.awaitCertificates(ctx, routed, detach))
	urls := s.showURLs(ctx, routed)
	stale := s.correctStaleApps(ctx, response.GetStaleApps(), all)
	s.progress().Print(stale.lines()...)
	if s.json {
		screen.JSON(s.out, applyJSON{
			Changes:        toAppliedJSON(changes, stale, urls),
			ChangedSecrets: nonNil(response.GetChangedSecrets()),
			resultJSON:     toResultJSON(all),
		})
	}
	return err
}

// secretLines names each given secret, and says whether it is among those that change.
func secretLines(bundle manifest.Bundle, changed []string, change string) []screen.Line {
	return mapSlice(bundle.Secrets, func(secret *model.GivenSecret) screen.Line {
		if slices.Contains(changed, secret.GetName()) {
			return labeled("secret "+secret.GetName(), screen.Plain.Text(change))
		}
		return labeled("secret "+secret.GetName(), screen.Plain.Text("unchanged"))
	})
}

// What a manifest does to its app.
const (
	actionCreate = "create"
	actionUpdate = "update"
	actionNone   = "none"
)

func actionOf(change *apiv1.Change) string {
	switch {
	case change.GetBefore() == nil:
		return actionCreate
	case proto.Equal(change.GetBefore(), change.GetAfter()) && len(change.GetReleases()) == 0:
		return actionNone
	default:
		return actionUpdate
	}
}

// appliedSummary says what has been stored.
func appliedSummary(change *apiv1.Change) string {
	action := actionOf(change)
	if action == actionNone {
		return "unchanged"
	}
	return fmt.Sprintf("%sd (revision %d; %s)", action, change.GetRevision(), instanceEffects(change))
}

// instanceEffects says what a change does to the instances.
func instanceEffects(change *apiv1.Change) string {
	var parts []string
	add := func(n int32, verb string) {
		if n > 0 {
			parts = append(parts, plural(n, "instance")+" to "+verb)
		}
	}
	add(change.GetRestarts(), "restart")
	add(change.GetStarts(), "start")
	add(change.GetStops(), "stop")
	if len(parts) == 0 {
		parts = []string{"nothing restarts"}
	}
	return strings.Join(parts, ", ") + hookEffects(change) + releaseEffects(change)
}

// failedStartLines explains why an unchanged app is no success.
func failedStartLines(app string, crash *apiv1.Crash) []screen.Line {
	lines := []screen.Line{
		screen.Linef("%s: revision %d has failed to start: %s", app, crash.GetRevision(), crash.GetReason()),
	}
	lines = append(lines, quoteOutput(crash.GetOutput())...)
	return append(lines, screen.Linef("Change the app, or try it again with `belay restart %s`.", app))
}
