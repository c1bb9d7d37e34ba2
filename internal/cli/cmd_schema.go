package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/manifest"
)

func schemaCommand() *cobra.Command {
	return define(&cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of manifests, for editors",
		Long: `Print the JSON Schema of manifests, with which an editor completes, explains and
checks their fields. It needs no server. Save it, and begin a manifest with:

    # yaml-language-server: $schema=belay.schema.json`,
		Example: "  belay schema > belay.schema.json",
	}, runSchema)
}

func runSchema(_ context.Context, s *session, _ []string) error {
	s.out.Verbatim(manifest.Schema())
	return nil
}
