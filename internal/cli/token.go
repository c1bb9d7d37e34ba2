package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

func tokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "token",
		Short:   "Make tokens for people and machines",
		Example: "  belay token create --role cell",
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return Usagef("unknown command %q for \"belay token\"", args[0])
			}
			return Usagef("token needs a command, such as `belay token create`")
		},
	}
	command.AddCommand(tokenCreateCommand())
	return command
}

func tokenCreateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "create --role admin|cell",
		Short: "Make a token and print it",
		Long: `Make a token and print it. It cannot be shown again. An admin token may run every
command; a cell token only lets a cell or a router join.`,
		Example: `  belay token create --role cell
  belay token create --role admin --config > client.yaml`,
		Args: takes(),
	}
	role := addChoice(command, "role", "", "", "what the token may do", "admin", "cell")
	asConfig := command.Flags().Bool("config", false, "print a whole client.yaml, for BELAY_CONFIG")
	roles := map[string]apiv1.TokenRole{"admin": apiv1.TokenRole_TOKEN_ROLE_ADMIN, "cell": apiv1.TokenRole_TOKEN_ROLE_CELL}
	return define(command, func(ctx context.Context, s *session, _ []string) error {
		if role.value == "" {
			return Usagef("--role is missing; the form is: %s", form(command))
		}
		response, err := write(ctx, s, cluster.CreateToken, &apiv1.CreateTokenRequest{Role: roles[role.value]})
		if err != nil {
			return err
		}
		text := response.GetToken()
		if *asConfig {
			config := s.config
			config.Token = text
			data, err := config.Marshal()
			if err != nil {
				return err
			}
			text = string(data)
		}
		for line := range strings.Lines(text) {
			s.out.Print(screen.Linef("%s", strings.TrimSuffix(line, "\n")))
		}
		return nil
	})
}
