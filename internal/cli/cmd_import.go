package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cli/importer"
	"github.com/belay-run/belay/internal/core/model"
)

type importFlags struct {
	options importer.Options
	name    string
	secrets *choice
}

func importCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "import FILE...",
		Short: "Print manifests for a Procfile or a Compose file",
		Long: `Print manifests for a Procfile or a Compose file, and name on stderr each key that
could not be carried over. It needs no server. "-" is stdin, and further Compose files
override the first. A value from your shell or from an env file becomes ${secret.NAME},
unless it is plainly harmless.

For Compose, --env-file takes the place of .env. For a Procfile, its variables become
each app's env.`,
		Example: `  belay import Procfile --name shop > belay.yaml
  belay import compose.yaml compose.prod.yaml --profile search
  belay import compose.yaml --secrets store | belay apply -f -`,
		SuggestFor:        []string{"convert", "compose"},
		Args:              takesMany("FILE"),
		ValidArgsFunction: completeFiles,
	}
	var f importFlags
	flags := command.Flags()
	flags.StringVar(&f.name, "name", "", "start each app's and secret's name with this `NAME` and a hyphen")
	flags.StringArrayVar(&f.options.EnvFiles, "env-file", nil, "read variables from this `FILE` (repeatable)")
	flags.StringArrayVar(&f.options.Profiles, "profile", nil,
		"also import the Compose services of the profile `NAME` (repeatable)")
	f.secrets = addChoice(command, "secrets", "", "refer",
		"refer to secret values, also store them on the server, or write them out", "refer", "store", "inline")
	return define(command, f.run)
}

func (f *importFlags) run(ctx context.Context, s *session, args []string) error {
	if f.name != "" && (model.ValidateAppName(f.name) != nil || len(f.name) > importer.MaxName) {
		return Usagef(
			"--name %s is not valid; use up to %d lower-case letters, digits and hyphens, with no hyphen at either end",
			model.Quote(f.name), importer.MaxName)
	}
	options := f.options
	if s.hasFlag("name") {
		options.Name = &f.name
	}
	options.Paths = args
	options.Stdin = s.command.InOrStdin()
	options.Environ = os.Environ()
	options.InlineSecrets = f.secrets.value == "inline"
	result, err := importer.Import(ctx, options)
	if err != nil {
		return err
	}
	s.warn(mapSlice(result.Notes, importer.Note.String)...)
	store := f.secrets.value == "store"
	if store {
		if err := s.checkSecretConflicts(ctx, result); err != nil {
			return err
		}
	}
	// The secrets are stored first, since the reader of a pipe may apply the manifests at once.
	if err := s.storeOrListSecrets(ctx, result.Secrets, store); err != nil {
		return err
	}
	s.out.Verbatim([]byte(result.YAML))
	return nil
}
