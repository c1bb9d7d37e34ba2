package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"

	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/runner/registry"
	"github.com/belay-run/belay/internal/state"
)

// pinTime bounds the questions to registries, within what a client gives a call.
const pinTime = 8 * time.Second

// pinImages sets the digest of each manifest's image to what its registry says now. Apps that name the same
// image get the same answer. A manifest that is wrong in any other way is left for the apply to refuse.
func pinImages(ctx context.Context, s *state.Snapshot, manifests []*model.Manifest, given []*model.GivenSecret) (warnings []string, _ error) {
	type question struct{ name, secret string }
	type answer struct {
		digest string
		err    error
	}
	answers := map[question]*answer{}
	var asking errgroup.Group
	asking.SetLimit(8)
	limited, cancel := context.WithTimeout(ctx, pinTime)
	defer cancel()
	var pinned []*model.Manifest
	for _, m := range manifests {
		image := m.GetSpec().GetImage()
		if image == nil || model.ValidateManifest(m) != nil {
			continue
		}
		image.Digest = ""
		if err := checkRunnable(s, m); err != nil {
			_ = asking.Wait()
			return nil, err
		}
		secret, exists := pullSecret(s, given, image.PullSecret)
		if !exists {
			continue
		}
		pinned = append(pinned, m)
		if q := (question{image.Name, image.PullSecret}); answers[q] == nil {
			a := new(answer)
			answers[q] = a
			asking.Go(func() error {
				a.digest, a.err = askRegistry(limited, s, m, secret, seesValues(callerOf(ctx).token))
				return nil
			})
		}
	}
	_ = asking.Wait() // Each has its own error.

	for _, m := range pinned {
		image := m.Spec.Image
		a, running := answers[question{image.Name, image.PullSecret}], imageOf(s, m.Name)
		failure, _ := errors.AsType[*registry.Error](a.err)
		switch {
		case a.err == nil:
			image.Digest = a.digest
		case failure != nil && !failure.Refused && running.GetName() == image.Name:
			// A registry's outage must not stand in the way of scaling or rerouting.
			image.Digest = running.Digest
			warnings = append(warnings, fmt.Sprintf("%s keeps the image that it has: %v", m.Name, a.err))
		default:
			return nil, fail(connect.CodeFailedPrecondition, fmt.Sprintf("%s: %v", m.Name, a.err))
		}
	}
	return warnings, nil
}

// askRegistry sends a secret to a registry only for a caller who could read it anyway, or as the app already does.
func askRegistry(ctx context.Context, s *state.Snapshot, m *model.Manifest, secret []byte, trusted bool) (string, error) {
	image, running := m.Spec.Image, imageOf(s, m.Name)
	if !trusted && (running.GetName() != image.Name || running.GetPullSecret() != image.PullSecret) {
		return "", nil
	}
	logins, err := registry.LoginsOf(image, secret)
	if err != nil {
		return "", err
	}
	access, err := registry.To(image.Name, logins)
	if err != nil {
		return "", err
	}
	return access.Digest(ctx)
}

func pullSecret(s *state.Snapshot, given []*model.GivenSecret, name string) (value []byte, exists bool) {
	if at := slices.IndexFunc(given, func(secret *model.GivenSecret) bool { return secret.GetName() == name }); at >= 0 {
		return given[at].Value, true
	}
	return s.Secret(name).GetValue(), name == "" || s.Secret(name) != nil
}

// imageOf is that of an app's present revision, or nil.
func imageOf(s *state.Snapshot, app string) *model.Image {
	return s.Revision(app, s.App(app).GetRevision()).GetSpec().GetImage()
}

// checkRunnable refuses an operator's manifest whose image no cell can run. It was written for a place where any can,
// and its user has the choice of the cells' own installation.
func checkRunnable(s *state.Snapshot, m *model.Manifest) error {
	if m.Spec.Stateful.GetOrigin() == "" || imageOf(s, m.Name) != nil {
		return nil
	}
	why := ""
	for cell := range s.Cells() {
		if cell.Abilities.GetContainers() {
			return nil
		}
		why = cmp.Or(why, cell.Name+": "+cell.Abilities.GetContainerProblem())
	}
	return fail(connect.CodeFailedPrecondition, fmt.Sprintf("%s: no cell can run the image %s (%s); give a cell containerd, or leave the image out to run what the cells have installed",
		m.Name, m.Spec.Image.Name, cmp.Or(why, "none has joined")))
}
