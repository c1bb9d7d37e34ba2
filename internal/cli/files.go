package cli

import (
	"context"
	"io"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/manifest"
)

func applyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Make the apps in manifests run",
		Long: `Store the apps in the manifests, all or none, and wait until their new instances
take traffic. A deploy that fails goes back by itself. Applying the same file
again changes nothing and restarts nothing.`,
		Example: `  belay apply -f web.yaml
  belay apply -f apps/ --var version=1.4 --timeout 5m
  ./render | belay apply -f -`,
		SuggestFor: []string{"deploy", "create", "push"},
	}
	files := addManifestFlags(command)
	return defineWaiting(command, func(ctx context.Context, s *session, _ []string, detach bool) error {
		bundle, err := files.load(ctx, command.InOrStdin())
		if err != nil {
			return err
		}
		return s.apply(ctx, bundle, files.pull, detach)
	})
}

func planCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show what apply would change",
		Long: `Show how the manifests differ from what is stored, and how many instances would
restart, start and stop. It changes nothing, and exits 0 whether or not they differ.`,
		Example:    "  belay plan -f web.yaml\n  belay plan -f apps/ --var version=1.4 -o json",
		SuggestFor: []string{"diff"},
	}
	files := addManifestFlags(command)
	return defineWithJSON(command, func(ctx context.Context, s *session, _ []string) error {
		bundle, err := files.load(ctx, command.InOrStdin())
		if err != nil {
			return err
		}
		s.warn(bundle.Warnings...)
		if _, err := s.hashSources(ctx, bundle); err != nil {
			return err
		}
		request := &apiv1.PlanRequest{Manifests: bundle.Apps, Secrets: bundle.Secrets, Pull: files.pull}
		response, err := read(ctx, s, rpc.Plan, request)
		if err != nil {
			return err
		}
		s.warn(response.GetWarnings()...)
		s.progress().Print(secretLines(bundle, response.GetChangedSecrets(), "would be stored")...)
		changes, stale := response.GetChanges(), staleApps(response.GetStaleApps())
		switch {
		case s.json:
			screen.JSON(s.out, toPlanJSON(changes, stale))
		case len(changes) == 0:
			s.errs.Print(screen.Linef("The manifests hold no apps."))
		default:
			s.out.Print(planLines(changes)...)
		}
		s.progress().Print(stale.lines()...)
		return nil
	})
}

// manifestFlags say which manifests a command reads, and what the names in them stand for.
type manifestFlags struct {
	paths, vars []string
	pull        bool
}

func addManifestFlags(command *cobra.Command) *manifestFlags {
	var f manifestFlags
	command.Flags().StringArrayVarP(&f.paths, "file", "f", nil,
		"read this `FILE`, a folder's manifests, or - for stdin (repeatable)")
	command.Flags().StringArrayVar(&f.vars, "var", nil, "with `K=V`, make ${var.K} stand for V (repeatable)")
	command.Flags().BoolVar(&f.pull, "pull", false,
		"also move stateful apps to the images that their tags stand for now")
	cobra.CheckErr(command.MarkFlagFilename("file", "yaml", "yml", "json"))
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) > 0 {
			return Usagef("unexpected argument %q; put -f before each file", args[0])
		}
		if len(f.paths) == 0 {
			return Usagef("-f is missing; the form is: %s", usageForm(command))
		}
		return nil
	}
	return &f
}

func (f *manifestFlags) load(ctx context.Context, stdin io.Reader) (manifest.Bundle, error) {
	vars, err := ParseVars(f.vars)
	if err != nil {
		return manifest.Bundle{}, err
	}
	// A read of stdin cannot be cancelled. If the user stops the command first, it ends with the process.
	var bundle manifest.Bundle
	done := make(chan error, 1)
	go func() {
		var err error
		bundle, err = manifest.Load(f.paths, stdin, vars)
		done <- err
	}()
	select {
	case err := <-done:
		return bundle, err
	case <-ctx.Done():
		return manifest.Bundle{}, interrupted(ctx, "the manifests; nothing was changed")
	}
}

// unifiedDiff gives a change as the hunks of a unified diff.
func unifiedDiff(change *apiv1.Change) string {
	before, after := diffTexts(change)
	unified := udiff.Unified("before", "after", before, after)
	if start := strings.Index(unified, "@@"); start >= 0 {
		return unified[start:]
	}
	return ""
}

func planLines(changes []*apiv1.Change) []screen.Line {
	var lines []screen.Line
	for i, change := range changes {
		app, action := change.GetAfter().GetName(), actionOf(change)
		if action == actionNone {
			lines = append(lines, labeled(app, screen.Plain.Text(unchangedPlan(change))))
			continue
		}
		lines = append(lines, labeled(app,
			screen.Plain.Textf("would be %sd (revision %d; %s)", action, change.GetRevision(), instanceEffects(change))))
		for text := range strings.Lines(unifiedDiff(change)) {
			lines = append(lines, screen.Line{diffStyle(text).Text(strings.TrimSuffix(text, "\n"))})
		}
		if i < len(changes)-1 {
			lines = append(lines, nil)
		}
	}
	return lines
}

func unchangedPlan(change *apiv1.Change) string {
	switch {
	case change.GetOperation() != 0:
		return "unchanged; an earlier change is still under way"
	case change.GetFailure() != nil:
		return "unchanged; it has failed to start: " + change.GetFailure().GetReason()
	default:
		return "unchanged"
	}
}

func diffStyle(line string) screen.Style {
	switch line[0] {
	case '+':
		return screen.Green
	case '-':
		return screen.Red
	case '@':
		return screen.Dim
	default:
		return screen.Plain
	}
}
