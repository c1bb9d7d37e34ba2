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
	"admin":  apiv1.TokenRole_TOKEN_ROLE_ADMIN,
	"deploy": apiv1.TokenRole_TOKEN_ROLE_DEPLOY,
	"read":   apiv1.TokenRole_TOKEN_ROLE_READ,
	"cell":   apiv1.TokenRole_TOKEN_ROLE_CELL,
}

type tokenCreateFlags struct {
	role          *choice
	apps          []string
	expires, name string
	asConfig      bool
}

func tokenCreateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "create --role admin|deploy|read|cell",
		Short: "Make a token and print it",
		Long: `Make a token and print it, alone on stdout. It cannot be shown again.

An admin token may run every command. A deploy token may change apps, exec and run
tasks. A read token may only look. A cell token only lets a cell or a router join.

The apps of --app need not exist yet, and a --name need not be unique.`,
		Example: `  belay token create --role cell --expires 1h
  belay token create --role deploy --app web,worker --name ci --config > client.yaml`,
	}
	var f tokenCreateFlags
	f.role = addChoice(command, "role", "", "", "what the token may do (required)", "admin", "deploy", "read", "cell")
	flags := command.Flags()
	flags.StringSliceVar(&f.apps, "app", nil, "limit a deploy or read token to the apps `A,B` (repeatable)")
	flags.StringVar(&f.expires, "expires", "", "end the token after `D`, such as 12h or 90d (default never)")
	flags.StringVar(&f.name, "name", "", "show `NAME` beside its ID in token ls and in events")
	flags.BoolVar(&f.asConfig, "config", false, "print a whole client.yaml, for BELAY_CONFIG")
	return define(command, f.run)
}

func (f *tokenCreateFlags) run(ctx context.Context, s *session, _ []string) error {
	if err := f.check(s); err != nil {
		return err
	}
	request := &apiv1.CreateTokenRequest{Role: tokenRoles[f.role.value], Name: f.name, Apps: f.apps}
	if s.hasFlag("expires") {
		lifetime, err := parseLifetime(f.expires)
		if err != nil {
			return err
		}
		request.Lifetime = durationpb.New(lifetime)
	}
	response, err := write(ctx, s, rpc.CreateToken, request)
	if err != nil {
		return err
	}
	text := response.GetToken()
	if f.asConfig {
		config := s.config
		config.Token = text
		data, err := config.Marshal()
		if err != nil {
			return err
		}
		text = string(data)
	}
	for line := range strings.Lines(text) {
		s.out.Printf("%s", strings.TrimSuffix(line, "\n"))
	}
	return nil
}

func (f *tokenCreateFlags) check(s *session) error {
	switch role := f.role.value; {
	case role == "":
		return usageError(s.command, "--role is missing")
	case s.hasFlag("app") && len(f.apps) == 0:
		// An empty value, as from a variable that is not set, must not make a token without limits.
		return Usagef("--app names no app; leave it out for a token that reaches them all")
	case len(f.apps) > 0 && role != "deploy" && role != "read":
		return Usagef("only a deploy or a read token can be limited with --app")
	}
	for _, app := range f.apps {
		if err := checkApp(app); err != nil {
			return err
		}
	}
	if f.name == "" {
		return nil
	}
	return asUsage(model.ValidateLabel("token name", f.name))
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
		Use:   "ls",
		Short: "List the tokens",
		Long: `List the tokens that work, oldest first, without their secrets. Machines' own are
left out. A token that a server made for its own client.yaml is named "server".`,
		Example: "  belay token ls\n  belay token ls -o json",
	}, runTokenList)
}

var runTokenList = listAll(rpc.ListTokens, (*apiv1.ListTokensResponse).GetTokens, toJSON[tokenJSON], tokenTable,
	"There are no tokens.")

func tokenTable(all []*apiv1.Token, now time.Time) []screen.Line {
	header := []string{"ID", "NAME", "ROLE", "APPS", "AGE", "EXPIRES"}
	return screen.Table(header, all, func(t *apiv1.Token) []screen.Span {
		expires := "never"
		if t.GetExpiresAt() != nil {
			expires = "in " + age(t.GetExpiresAt().AsTime().Sub(now))
		}
		return []screen.Span{
			plain(t.GetId()),
			plain(t.GetName()),
			plain(enumWord(t.GetRole())),
			listCell(t.GetApps()),
			ageCell(t.GetCreatedAt(), now),
			plain(expires),
		}
	})
}

func tokenRevokeCommand() *cobra.Command {
	return define(&cobra.Command{
		Use:   "revoke ID|TOKEN",
		Short: "End a token now",
		Long: `End a token, given its ID or the token itself. Its open streams end too: events,
logs and exec. It refuses to end the last admin token that does not expire.

Machines that joined with the token stay, since each has a token of its own. To end a
machine's own token, use "belay forget".`,
		Example: "  belay token revoke k3xq7d2mwf5a",
	}, runTokenRevoke, argument{name: "ID", complete: tokenCandidates})
}

func runTokenRevoke(ctx context.Context, s *session, args []string) error {
	id := args[0]
	if whole, err := token.Parse(id); err == nil {
		id = whole.ID
	}
	if !token.ValidID(id) {
		// The error does not repeat the argument, since that may be most of a secret.
		return Usagef("that is neither a token nor a token's ID; `belay token ls` lists the IDs")
	}
	if _, err := write(ctx, s, rpc.RevokeToken, &apiv1.RevokeTokenRequest{Id: id}); err != nil {
		return err
	}
	s.out.Printf("%s: revoked", id)
	return nil
}
