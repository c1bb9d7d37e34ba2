package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/core/model"
)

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

func secretSetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "set NAME",
		Short: "Store what is on stdin as a secret",
		Long: `Store what is on stdin as a secret, for ${secret.NAME} in env and files. On a terminal
it asks for one line, and does not show it. A single line of text loses its line ending;
anything else is stored as it is. Nothing restarts.`,
		Example: "  belay secret set db-password\n  belay secret set tls-key < key.pem",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "=") {
				// The argument is not quoted, since it is probably the value.
				return Usagef("the value is read from stdin, so that it stays out of ps and your shell's history; "+
					"the form is: %s", usageForm(command))
			}
			return takes("NAME")(command, args)
		},
		ValidArgsFunction: completeFirst(secretCandidates),
	}
	raw := command.Flags().Bool("raw", false, "store exactly these bytes, even none")
	return define(command, func(ctx context.Context, s *session, args []string) error {
		name := args[0]
		if err := asUsage(model.ValidateSecretName(name)); err != nil {
			return err
		}
		value, err := readSecret(ctx, s, command.InOrStdin(), name)
		if err != nil {
			return err
		}
		if !*raw {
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
			s.out.Print(screen.Linef("%s: unchanged", name))
		} else {
			s.out.Print(screen.Linef("%s: version %d stored", name, response.GetSecret().GetVersion()))
		}
		for _, app := range response.GetSecret().GetApps() {
			s.out.Print(screen.Linef("%s keeps the old value until `belay restart %s`", app, app))
		}
		if !response.GetUnchanged() {
			s.showRotation(ctx, name)
		}
		return nil
	})
}

func readSecret(ctx context.Context, s *session, stdin io.Reader, name string) ([]byte, error) {
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(stdin, model.MaxSecretBytes+1)) }
	if file, ok := stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		fd := int(file.Fd())
		before, err := term.GetState(fd)
		if err != nil {
			return nil, fmt.Errorf("cannot use the terminal: %w", err)
		}
		defer func() { _ = term.Restore(fd, before) }() // Ctrl-C must not leave it without echo.
		s.errs.Print(screen.Linef("Type the value of %s, which is not shown, and press Enter.", name))
		read = func() ([]byte, error) { return term.ReadPassword(fd) }
	}
	var value []byte
	done := make(chan error, 1)
	go func() { // A read of stdin cannot be called off. It ends with the process.
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, interrupted(ctx, "the value on stdin")
	case err := <-done:
		if err != nil {
			return nil, fmt.Errorf("cannot read stdin: %w", err)
		}
	}
	if len(value) > model.MaxSecretBytes {
		return nil, fmt.Errorf("stdin is over the limit of %s for a secret", model.FormatSize(model.MaxSecretBytes))
	}
	return value, nil
}

// trimSingleLine takes off what echo or an editor puts around one line of text.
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
		Use:   "get NAME",
		Short: "Print a secret's value",
		Long: "Print a secret's value. A pipe or a file gets exactly its bytes, " +
			"with no line ending added.",
		Example:           "  belay secret get db-password",
		Args:              takes("NAME"),
		ValidArgsFunction: completeFirst(secretCandidates),
	}, func(ctx context.Context, s *session, args []string) error {
		if err := asUsage(model.ValidateSecretName(args[0])); err != nil {
			return err
		}
		response, err := read(ctx, s, rpc.GetSecret, &apiv1.GetSecretRequest{Name: args[0]})
		s.out.Verbatim(response.GetValue())
		return err
	})
}

func secretListCommand() *cobra.Command {
	return defineWithJSON(&cobra.Command{
		Use:     "ls",
		Short:   "List the secrets, without their values",
		Example: "  belay secret ls\n  belay secret ls -o json",
		Args:    takes(),
	}, func(ctx context.Context, s *session, _ []string) error {
		response, err := read(ctx, s, rpc.ListSecrets, &apiv1.ListSecretsRequest{})
		if err != nil {
			return err
		}
		table := func(all []*apiv1.Secret) []screen.Line { return secretTable(all, time.Now()) }
		showList(s, response.GetSecrets(), toSecretJSON, table, "There are no secrets.")
		return nil
	})
}

func secretTable(all []*apiv1.Secret, now time.Time) []screen.Line {
	return screen.Table([]string{"NAME", "VERSION", "AGE", "APPS"}, mapSlice(all, func(secret *apiv1.Secret) []screen.Span {
		return []screen.Span{
			screen.Plain.Text(secret.GetName()), screen.Plain.Textf("%d", secret.GetVersion()),
			ageCell(secret.GetSetAt(), now), screen.Plain.Text(strings.Join(secret.GetApps(), ",")),
		}
	}))
}

func secretRemoveCommand() *cobra.Command {
	return define(&cobra.Command{
		Use:   "rm NAME",
		Short: "Remove a secret that nothing uses",
		Long: `Remove a secret. It is refused while an app wants it, or an instance or a task that
may still run refers to it.`,
		Example:           "  belay secret rm db-password",
		Args:              takes("NAME"),
		ValidArgsFunction: completeFirst(secretCandidates),
	}, func(ctx context.Context, s *session, args []string) error {
		if err := asUsage(model.ValidateSecretName(args[0])); err != nil {
			return err
		}
		if _, err := write(ctx, s, rpc.RemoveSecret, &apiv1.RemoveSecretRequest{Name: args[0]}); err != nil {
			return err
		}
		s.out.Print(screen.Linef("%s: removed", args[0]))
		return nil
	})
}

func secretCandidates(ctx context.Context, s *session, _ string) []candidate {
	response, _ := call(ctx, s, rpc.ListSecrets, &apiv1.ListSecretsRequest{})
	return mapSlice(response.GetSecrets(), func(secret *apiv1.Secret) candidate {
		return candidate{secret.GetName(), "version " + strconv.Itoa(int(secret.GetVersion()))}
	})
}

func oldSecretLines(app string, old []*apiv1.OldSecret) []screen.Line {
	const mostNames = 10
	lines := mapSlice(old, func(secret *apiv1.OldSecret) screen.Line {
		indices := secret.GetIndices()
		names := strings.Join(mapSlice(indices[:min(len(indices), mostNames)], func(i int32) string {
			return slotName(app, i)
		}), ", ")
		if more := len(indices) - mostNames; more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		return screen.Line{screen.Yellow.Textf("%s has changed since the start of %s", secret.GetName(), names)}
	})
	return append(lines, screen.Linef("`belay restart %s` hands over to the new values", app))
}

type secretJSON struct {
	Name    string     `json:"name"`
	Version int32      `json:"version"`
	SetAt   *time.Time `json:"set_at"`
	Apps    []string   `json:"apps"`
}

func toSecretJSON(secret *apiv1.Secret) secretJSON {
	return secretJSON{
		Name:    secret.GetName(),
		Version: secret.GetVersion(),
		SetAt:   optionalTime(secret.GetSetAt()),
		Apps:    nonNil(secret.GetApps()),
	}
}

type oldSecretJSON struct {
	Name    string  `json:"name"`
	Indices []int32 `json:"indices"`
}

func toOldSecretJSON(secret *apiv1.OldSecret) oldSecretJSON {
	return oldSecretJSON{Name: secret.GetName(), Indices: secret.GetIndices()}
}
