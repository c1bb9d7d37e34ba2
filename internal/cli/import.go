package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/importer"
	"github.com/belay-run/belay/internal/core/model"
)

func importCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "import FILE...",
		Short: "Print manifests for a Procfile or a Compose file",
		Long: `Print manifests for a Procfile or a Compose file, and name on stderr each key that
could not be carried over. It needs no server. - is stdin, and further Compose files
override the first. A value from your shell or from an env file becomes ${secret.NAME},
unless it is plainly harmless.`,
		Example: `  belay import Procfile --name shop > belay.yaml
  belay import compose.yaml compose.prod.yaml --profile search
  belay import compose.yaml --secrets store | belay apply -f -`,
		SuggestFor:        []string{"convert", "compose"},
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		Args: func(command *cobra.Command, args []string) error {
			return takes("FILE")(command, args[:min(len(args), 1)])
		},
	}
	var options importer.Options
	name := command.Flags().String("name", "", "start each app's and secret's name with this `NAME` and a hyphen")
	command.Flags().StringArrayVar(&options.EnvFiles, "env-file", nil,
		"read variables from this `FILE`, in place of Compose's .env (repeatable)")
	command.Flags().StringArrayVar(&options.Profiles, "profile", nil,
		"also import the services of the profile `NAME` (repeatable)")
	secrets := addChoice(command, "secrets", "", "refer",
		"refer to secret values, also store them on the server, or write them out", "refer", "store", "inline")
	return define(command, func(ctx context.Context, s *session, args []string) error {
		if *name != "" && (model.ValidateAppName(*name) != nil || len(*name) > importer.MaxName) {
			return Usagef("--name %s is not valid; use up to %d lower-case letters, digits and hyphens, "+
				"with no hyphen at either end", model.Quote(*name), importer.MaxName)
		}
		if command.Flags().Changed("name") {
			options.Name = name
		}
		options.Paths, options.Stdin, options.Environ = args, command.InOrStdin(), os.Environ()
		options.InlineSecrets = secrets.value == "inline"
		result, err := importer.Import(ctx, options)
		if err != nil {
			return err
		}
		for _, note := range result.Notes {
			s.warn(note.String())
		}
		if secrets.value == "store" {
			if err := s.checkSecretConflicts(ctx, result); err != nil {
				return err
			}
		}
		// They are stored first, since the reader of a pipe may apply the manifests at once.
		if err := s.storeOrListSecrets(ctx, result.Secrets, secrets.value == "store"); err != nil {
			return err
		}
		s.out.Verbatim([]byte(result.YAML))
		return nil
	})
}

// storeOrListSecrets stores the secrets that imported manifests need, or says how to.
func (s *session) storeOrListSecrets(ctx context.Context, secrets []importer.Secret, store bool) error {
	storable := false
	for _, secret := range secrets {
		if !store || secret.Value == nil {
			storable = storable || secret.Value != nil
			s.warn(fmt.Sprintf("before you apply, run `belay secret set %s` and give it %s", secret.Name, secret.From))
			continue
		}
		response, err := write(ctx, s, rpc.SetSecret, &apiv1.SetSecretRequest{
			Name:  secret.Name,
			Value: secret.Value,
		})
		switch {
		case err != nil:
			return err
		case response.GetUnchanged():
			s.note(fmt.Sprintf("secret %s: unchanged", secret.Name))
		default:
			s.note(fmt.Sprintf("secret %s: version %d stored, from %s",
				secret.Name, response.GetSecret().GetVersion(), secret.From))
		}
	}
	if storable {
		s.warn("or import with --secrets store, which sets those whose values are here")
	}
	return nil
}
