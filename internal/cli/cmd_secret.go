package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/core/model"
)

var secretArg = argument{
	name:     "NAME",
	check:    func(name string) error { return asUsage(model.ValidateSecretName(name)) },
	complete: secretCandidates,
}

func secretCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "secret",
		Short: "Set, show, list and remove secrets",
		Long: `Set, show, list and remove secrets. The server stores them encrypted, and a manifest
refers to one as ${secret.NAME} in env and files.`,
		Example: "  belay secret set db-password < password.txt\n  belay secret ls",
		RunE:    needsCommand("`belay secret set NAME`"),
	}
	command.AddCommand(secretSetCommand(), secretGetCommand(), secretListCommand(), secretRemoveCommand())
	return command
}

type secretSetFlags struct{ raw bool }

func secretSetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "set NAME",
		Short: "Store what is on stdin as a secret",
		Long: `Store what is on stdin, up to 1 MiB, for ${secret.NAME} in env and files. A name has
letters, digits, dots, hyphens and underscores. On a terminal it asks for one line, and
does not show it.

A single line of text loses its line ending and any UTF-8 byte order mark. Anything
else, such as a PEM file, is stored as it is. An empty value needs --raw.

Nothing restarts. Instances that start later get the new value, and "belay status"
lists those that have an old one.`,
		Example: "  belay secret set db-password\n  belay secret set tls-key < key.pem",
		Args:    checkSecretSetArgs,
	}
	var f secretSetFlags
	command.Flags().BoolVar(&f.raw, "raw", false, "store exactly these bytes, even none")
	return define(command, f.run, secretArg)
}

func checkSecretSetArgs(command *cobra.Command, args []string) error {
	if len(args) > 1 || strings.Contains(optionalArg(args), "=") {
		// The error does not repeat the argument, since that is probably the value.
		return usageError(command, "the value is read from stdin, so that it stays out of ps and your shell's history")
	}
	return takes(secretArg)(command, args)
}

func (f *secretSetFlags) run(ctx context.Context, s *session, args []string) error {
	name := args[0]
	value, err := readSecret(ctx, s, name)
	if err != nil {
		return err
	}
	if !f.raw {
		value = trimSingleLine(value)
		if len(value) == 0 {
			return fmt.Errorf("stdin is empty, so %s was not set; pass --raw to store an empty value", name)
		}
	}
	response, err := write(ctx, s, rpc.SetSecret, &apiv1.SetSecretRequest{Name: name, Value: value})
	if err != nil {
		return err
	}
	if response.GetUnchanged() {
		s.out.Printf("%s: unchanged", name)
	} else {
		s.out.Printf("%s: version %d stored", name, response.GetSecret().GetVersion())
	}
	for _, app := range response.GetSecret().GetApps() {
		s.out.Printf("%s keeps the old value until `belay restart %s`", app, app)
	}
	if !response.GetUnchanged() {
		s.showRotation(ctx, name)
	}
	return nil
}

func readSecret(ctx context.Context, s *session, name string) ([]byte, error) {
	stdin := s.command.InOrStdin()
	readValue := func() ([]byte, error) { return io.ReadAll(io.LimitReader(stdin, model.MaxSecretBytes+1)) }
	if file, ok := stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		fd := int(file.Fd())
		before, err := term.GetState(fd)
		if err != nil {
			return nil, fmt.Errorf("cannot use the terminal: %w", err)
		}
		defer func() { _ = term.Restore(fd, before) }() // Ctrl-C must not leave it without echo.
		s.errs.Printf("Type the value of %s, which is not shown, and press Enter.", name)
		readValue = func() ([]byte, error) { return term.ReadPassword(fd) }
	}
	value, err := interruptibly(ctx, "the value on stdin", readValue)
	switch {
	case err != nil && ctx.Err() == nil:
		return nil, fmt.Errorf("cannot read stdin: %w", err)
	case len(value) > model.MaxSecretBytes:
		return nil, fmt.Errorf("stdin is over the limit of %s for a secret", model.FormatSize(model.MaxSecretBytes))
	default:
		return value, err
	}
}

// trimSingleLine takes off what echo or an editor puts around one line of text.
//
// It does not use package textfile. A secret may be binary, and a random key that happens to start with FF FE would
// be decoded as UTF-16.
func trimSingleLine(value []byte) []byte {
	line := bytes.TrimPrefix(value, []byte("\uFEFF"))
	if rest, ended := bytes.CutSuffix(line, []byte("\n")); ended {
		line = bytes.TrimSuffix(rest, []byte("\r"))
	}
	if !utf8.Valid(line) || bytes.ContainsAny(line, "\n\x00") {
		return value
	}
	return line
}

func secretGetCommand() *cobra.Command {
	return define(&cobra.Command{
		Use:     "get NAME",
		Short:   "Print a secret's value",
		Long:    "Print a secret's value. A pipe or a file gets exactly its bytes, with no line ending added.",
		Example: "  belay secret get db-password",
	}, runSecretGet, secretArg)
}

func runSecretGet(ctx context.Context, s *session, args []string) error {
	response, err := read(ctx, s, rpc.GetSecret, &apiv1.GetSecretRequest{Name: args[0]})
	s.out.Verbatim(response.GetValue())
	return err
}

func secretListCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:     "ls",
		Short:   "List the secrets and the apps that use them, without the values",
		Example: "  belay secret ls\n  belay secret ls -o json",
	}, runSecretList)
}

var runSecretList = listAll(rpc.ListSecrets, (*apiv1.ListSecretsResponse).GetSecrets, toJSON[secretJSON], secretTable,
	"There are no secrets.")

func secretTable(all []*apiv1.Secret, now time.Time) []screen.Line {
	return screen.Table([]string{"NAME", "VERSION", "AGE", "APPS"}, all, func(secret *apiv1.Secret) []screen.Span {
		return []screen.Span{
			plain(secret.GetName()),
			numberCell(secret.GetVersion()),
			ageCell(secret.GetSetAt(), now),
			listCell(secret.GetApps()),
		}
	})
}

func secretRemoveCommand() *cobra.Command {
	return define(&cobra.Command{
		Use:   "rm NAME",
		Short: "Remove a secret that nothing uses",
		Long: `Remove a secret. It is refused while an app wants the secret, or a failed deploy would go
back to it. It is also refused while an instance or a task that may still run refers to it.

Afterwards, a rollback to a revision that needs the secret is refused until it is set again.`,
		Example: "  belay secret rm db-password",
	}, runSecretRemove, secretArg)
}

func runSecretRemove(ctx context.Context, s *session, args []string) error {
	if _, err := write(ctx, s, rpc.RemoveSecret, &apiv1.RemoveSecretRequest{Name: args[0]}); err != nil {
		return err
	}
	s.out.Printf("%s: removed", args[0])
	return nil
}
