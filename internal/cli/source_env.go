package cli

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	sourcetree "github.com/belay-run/belay/internal/artifact/source"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest"
)

const maxEnvFilesNamed = 20

// handleEnvFiles names the env files that the sources leave out. An app that was deployed with them before
// DEFAULTS_V2 keeps them until something else about it changes, so that applying it again does not break it.
func (s *session) handleEnvFiles(ctx context.Context, bundle manifest.Bundle, sources []hashedSource) error {
	if !slices.ContainsFunc(sources, func(h hashedSource) bool { return len(h.tree.EnvFiles) > 0 }) {
		return nil
	}
	plan, err := readBeforeWrite(ctx, s, rpc.Plan, &apiv1.PlanRequest{Manifests: bundle.Apps, Secrets: bundle.Secrets})
	if err != nil {
		return err
	}
	changes := map[string]*apiv1.Change{}
	for _, change := range plan.GetChanges() {
		changes[change.GetAfter().GetName()] = change
	}
	named := map[*sourcetree.Tree]bool{}
	for i, h := range sources {
		if len(h.tree.EnvFiles) == 0 {
			continue
		}
		names := firstPaths(h.tree.EnvFiles, maxEnvFilesNamed)
		advice := fmt.Sprintf("give the app their variables in env, with ${secret.NAME} for secrets, "+
			"or take a file back with a line such as !%s in %s",
			h.tree.EnvFiles[0], sourcetree.IgnoreFile)
		if deployed, same := deployedWithEnvFiles(ctx, h, changes[h.App.Name]); same {
			sources[i] = deployed
			h.App.Spec.Source = deployed.source
			s.warnf("%s: source: %s keeps the env files that it was deployed with, "+
				"and the next change that restarts it leaves them out: %s; %s",
				h.Place(), h.App.Name, names, advice)
		} else if !named[h.tree] {
			named[h.tree] = true
			s.warnf("%s: source: env files are left out: %s; %s", h.Place(), names, advice)
		}
	}
	return nil
}

// deployedWithEnvFiles returns the folder with its env files, if leaving those out is all that would restart the
// instances of a revision from before DEFAULTS_V2.
func deployedWithEnvFiles(ctx context.Context, h hashedSource, change *apiv1.Change) (_ hashedSource, same bool) {
	before := change.GetBefore().GetSpec()
	if before.GetSource() == nil || before.HasV2Defaults() {
		return h, false
	}
	after := proto.CloneOf(change.GetAfter().GetSpec())
	after.Source = before.GetSource()
	if !model.KeepsTemplate(before, after) {
		return h, false
	}
	// A folder that cannot be uploaded with them is not the one that was.
	tree, err := h.tree.WithEnvFiles(ctx)
	if err != nil {
		return h, false
	}
	source, err := tree.Hash(ctx, func(int64) {})
	same = err == nil && source.GetDigest() == before.GetSource().GetDigest()
	return hashedSource{Folder: h.Folder, tree: tree, source: source}, same
}
