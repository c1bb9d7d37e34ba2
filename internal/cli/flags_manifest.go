package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/manifest"
)

// manifestFlags say which manifests `apply` or `plan` reads, and what the variables and tags in them stand for.
type manifestFlags struct {
	paths, vars []string
	pull        bool
}

func addManifestFlags(command *cobra.Command) *manifestFlags {
	var f manifestFlags
	flags := command.Flags()
	flags.StringArrayVarP(&f.paths, "file", "f", nil,
		"read this `FILE`, a folder's manifests, or - for stdin (repeatable)")
	flags.StringArrayVar(&f.vars, "var", nil, "with `K=V`, make ${var.K} stand for V (repeatable)")
	flags.BoolVar(&f.pull, "pull", false, "also move stateful apps to the images that their tags stand for now")
	cobra.CheckErr(command.MarkFlagFilename("file", "yaml", "yml", "json"))
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) > 0 {
			return Usagef("unexpected argument %q; put -f before each file", args[0])
		}
		if len(f.paths) == 0 {
			return usageError(command, "-f is missing")
		}
		return nil
	}
	return &f
}

func (f *manifestFlags) load(ctx context.Context, s *session) (manifest.Bundle, error) {
	vars, err := ParseVars(f.vars)
	if err != nil {
		return manifest.Bundle{}, err
	}
	return interruptibly(ctx, "the manifests; nothing was changed", func() (manifest.Bundle, error) {
		return manifest.Load(f.paths, s.command.InOrStdin(), vars)
	})
}
