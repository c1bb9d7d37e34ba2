// Package images pins each image of an apply to a digest, by asking its registry. It refuses a new revision that would
// lose the data which its image keeps. It changes nothing in the state.
package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay-run/belay/internal/artifact/registry"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/state"
)

// pinTimeout bounds all questions to registries, within what a client gives a call.
const pinTimeout = 12 * time.Second

// pinner looks up the images of one apply or plan.
type pinner struct {
	state *state.Snapshot
	given []*model.GivenSecret
	// pull says that no app keeps its digest.
	pull bool
	// trusted says that the caller could read the secrets anyway. For any other, a registry is asked only what the app
	// already asks it.
	trusted bool

	mu      sync.Mutex
	lookups map[lookupKey]lookup
}

// Pin sets the digest of each manifest's image, and returns warnings. It refuses a new revision that would lose what
// its image keeps, and leaves any other fault for the apply to refuse. With pull, no app keeps its old digest. trusted
// says that the caller may read secrets.
func Pin(
	ctx context.Context,
	s *state.Snapshot,
	manifests []*model.Manifest,
	given []*model.GivenSecret,
	pull, trusted bool,
) ([]string, error) {
	p := &pinner{state: s, pull: pull, trusted: trusted, lookups: map[lookupKey]lookup{}}
	if p.trusted {
		p.given = given
	}
	var pinned []*model.Manifest
	for _, m := range manifests {
		image := m.GetSpec().GetImage()
		if image == nil || model.ValidateManifest(m) != nil {
			continue
		}
		image.Digest = ""
		if err := checkRunnable(s, m); err != nil {
			return nil, err
		}
		if _, exists := p.pullSecret(image.PullSecret); exists {
			pinned = append(pinned, m)
		}
	}

	ctx, cancel := context.WithTimeout(ctx, pinTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(32)
	warnings := make([][]string, len(pinned))
	errs := make([]error, len(pinned))
	for i, m := range pinned {
		group.Go(func() error {
			warnings[i], errs[i] = p.pin(ctx, m)
			return nil
		})
	}
	_ = group.Wait() // Each has its own error.
	for i, err := range errs {
		if err != nil {
			return nil, refusal.Conflict("%s: %v", pinned[i].Name, err)
		}
	}
	return slices.Concat(warnings...), nil
}

func (p *pinner) pin(ctx context.Context, m *model.Manifest) (warnings []string, _ error) {
	image := m.Spec.Image
	history := imageHistoryOf(p.state, m)
	previous := history.withImage(image.Name).GetImage()
	if !p.trusted && (previous == nil || previous.PullSecret != image.PullSecret) {
		return nil, nil
	}
	found, err := p.lookup(ctx, image.Name, image.PullSecret).image()
	var unreachable error
	if failure, ok := errors.AsType[*registry.Error](err); ok && !failure.Refused {
		unreachable = err
	}
	// A rebuilt tag must not restart a database, and a registry's outage must not stand in the way of scaling or
	// rerouting.
	keeps := previous != nil && !p.pull && (m.Spec.Stateful != nil || unreachable != nil)
	switch {
	case !keeps && err != nil:
		return nil, err
	case !keeps:
		image.Digest = found.Digest()
	case err == nil:
		image.Digest = previous.Digest
		if found.Digest() != previous.Digest {
			warnings = append(warnings, p.tagMoved(ctx, m))
		}
		// It is not just the tag that has gone.
	case unreachable == nil && !p.exists(ctx, previous.Pinned(), image.PullSecret):
		return nil, err
	default:
		image.Digest = previous.Digest
		warnings = append(warnings, fmt.Sprintf("%s keeps the image that it has: %v", m.Name, err))
	}
	warning, err := p.checkVolumes(ctx, m.Spec, history, unreachable)
	if warning != "" {
		warnings = append(warnings, m.Name+": "+warning)
	}
	return warnings, err
}

// tagMoved is the warning for an app that keeps a digest which its tag has left.
func (p *pinner) tagMoved(ctx context.Context, m *model.Manifest) string {
	image := m.Spec.Image
	risk := ""
	_, err := p.lookup(ctx, image.Pinned(), image.PullSecret).image()
	if failure, ok := errors.AsType[*registry.Error](err); ok && failure.Refused {
		risk = " and no further cell can pull the old one"
	}
	return fmt.Sprintf("%s keeps the image that it has, though %s has moved%s; `belay apply --pull` takes the new one",
		m.Name, image.Name, risk)
}

func (p *pinner) exists(ctx context.Context, name, secret string) bool {
	_, err := p.lookup(ctx, name, secret).image()
	return err == nil
}

// imageOf finds the image of an app's present revision, or returns nil.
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
	return refusal.Conflict("%s: no cell can run the image %s (%s); "+
		"give a cell containerd, or leave the image out to run what the cells have installed",
		m.Name, m.Spec.Image.Name, cmp.Or(why, "none has joined"))
}
