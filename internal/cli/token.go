package cli

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/core/model"
)

func tokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "token",
		Short: "Make, list and revoke tokens",
		Long: `Make, list and revoke the tokens with which people, scripts and new machines call
a server.`,
		Example: "  belay token create --role cell\n  belay token ls",
		RunE:    needsCommand("`belay token create`"),
	}
	command.AddCommand(tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand())
	return command
}

var tokenRoles = map[string]apiv1.TokenRole{
	"admin": apiv1.TokenRole_TOKEN_ROLE_ADMIN, "deploy": apiv1.TokenRole_TOKEN_ROLE_DEPLOY,
	"read": apiv1.TokenRole_TOKEN_ROLE_READ, "cell": apiv1.TokenRole_TOKEN_ROLE_CELL,
}

func tokenCreateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "create --role admin|deploy|read|cell",
		Short: "Make a token and print it",
		Long: `Make a token and print it. It cannot be shown again.

An admin token may run every command. A deploy token may change apps, exec and run
tasks. A read token may only look. A cell token only lets a cell or a router join.`,
		Example: `  belay token create --role cell --expires 1h
  belay token create --role deploy --app web,worker --name ci --config > client.yaml`,
		Args: takes(),
	}
	role := addChoice(command, "role", "", "", "what the token may do", "admin", "deploy", "read", "cell")
	flags := command.Flags()
	only := flags.StringSlice("app", nil, "limit a deploy or read token to the apps `A,B`")
	expires := flags.String("expires", "", "end the token after `D`, such as 12h or 90d")
	name := flags.String("name", "", "call it `NAME` in token ls and in events")
	asConfig := flags.Bool("config", false, "print a whole client.yaml, for BELAY_CONFIG")
	return define(command, func(ctx context.Context, s *session, _ []string) error {
		if role.value == "" {
			return Usagef("--role is missing; the form is: %s", usageForm(command))
		}
		request := &apiv1.CreateTokenRequest{Role: tokenRoles[role.value], Name: *name, Apps: *only}
		// An empty value, as from a variable that is not set, must not make a token without limits.
		if flags.Changed("app") && len(*only) == 0 {
			return Usagef("--app names no app; leave it out for a token that reaches them all")
		}
		if flags.Changed("expires") {
			lifetime, err := parseLifetime(*expires)
			if err != nil {
				return err
			}
			request.Lifetime = durationpb.New(lifetime)
		}
		if err := checkGrant(request); err != nil {
			return err
		}
		response, err := write(ctx, s, rpc.CreateToken, request)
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

func checkGrant(request *apiv1.CreateTokenRequest) error {
	if len(request.Apps) > 0 && request.Role != apiv1.TokenRole_TOKEN_ROLE_DEPLOY &&
		request.Role != apiv1.TokenRole_TOKEN_ROLE_READ {
		return Usagef("only a deploy or a read token can be limited with --app")
	}
	for _, app := range request.Apps {
		if err := checkApp(app); err != nil {
			return err
		}
	}
	if request.Name == "" {
		return nil
	}
	return asUsage(model.ValidateLabel("token name", request.Name))
}

// parseLifetime reads a duration, or a whole number of days.
func parseLifetime(text string) (time.Duration, error) {
	lifetime, err := time.ParseDuration(text)
	if number, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16) // So few cannot overflow.
		lifetime = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || lifetime <= 0 {
		return 0, Usagef("--expires %q is not a length of time such as 30m, 12h or 90d; "+
			"leave it out for a token that never expires", text)
	}
	return lifetime, nil
}

func tokenListCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:     "ls",
		Short:   "List the tokens",
		Long:    "List the tokens that work, oldest first, without their secrets. Machines' own are\nleft out.",
		Example: "  belay token ls\n  belay token ls -o json",
		Args:    takes(),
	}, func(ctx context.Context, s *session, _ []string) error {
		response, err := read(ctx, s, rpc.ListTokens, &apiv1.ListTokensRequest{})
		if err != nil {
			return err
		}
		table := func(all []*apiv1.Token) []screen.Line { return tokenTable(all, time.Now()) }
		showList(s, response.GetTokens(), toTokenJSON, table, "There are no tokens.")
		return nil
	})
}

func tokenTable(all []*apiv1.Token, now time.Time) []screen.Line {
	return screen.Table([]string{"ID", "NAME", "ROLE", "APPS", "AGE", "EXPIRES"},
		mapSlice(all, func(t *apiv1.Token) []screen.Span {
			expires := "never"
			if t.GetExpiresAt() != nil {
				expires = "in " + age(t.GetExpiresAt().AsTime().Sub(now))
			}
			return []screen.Span{
				screen.Plain.Text(t.GetId()), screen.Plain.Text(t.GetName()), screen.Plain.Text(enumWord(t.GetRole())),
				screen.Plain.Text(strings.Join(t.GetApps(), ",")), ageCell(t.GetCreatedAt(), now),
				screen.Plain.Text(expires),
			}
		}))
}

func tokenRevokeCommand() *cobra.Command {
	return define(&cobra.Command{
		Use:   "revoke ID|TOKEN",
		Short: "End a token now",
		Long: `End a token, given its ID or the token itself. Its open streams end too: events,
logs and exec. Machines that joined with it stay, since each has a token of its own.`,
		Example:           "  belay token revoke k3xq7d2mwf5a",
		Args:              takes("ID"),
		ValidArgsFunction: completeFirst(tokenCandidates),
	}, func(ctx context.Context, s *session, args []string) error {
		id := args[0]
		if whole, err := token.Parse(id); err == nil {
			id = whole.ID
		}
		if !token.ValidID(id) {
			// It is not quoted, since it may be most of a secret.
			return Usagef("that is neither a token nor a token's ID; `belay token ls` lists the IDs")
		}
		if _, err := write(ctx, s, rpc.RevokeToken, &apiv1.RevokeTokenRequest{Id: id}); err != nil {
			return err
		}
		s.out.Print(screen.Linef("%s: revoked", id))
		return nil
	})
}
