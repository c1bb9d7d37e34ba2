package daemon

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belay-run/belay/internal/apiv1/token"
)

// secretFlags names the variable that can stand in for each flag whose value is a secret.
var secretFlags = map[string]string{"token": "BELAY_TOKEN", "db": "BELAY_DB"}

// hideSecrets makes a command execute itself again if a flag holds a secret, under the same PID, with the secret in
// its environment. Every user of a machine can read a process's arguments, and apps are such users.
func hideSecrets(command *cobra.Command) {
	run := command.RunE
	command.RunE = func(command *cobra.Command, operands []string) error {
		args, secrets := withoutSecrets(command.Flags(), os.Args)
		if len(secrets) == 0 {
			return run(command, operands)
		}
		for flag, value := range secrets {
			// Afterwards the error would name a variable that the user has not set.
			if _, err := token.Parse(value); flag == "token" && err != nil {
				return fmt.Errorf("--token: %w", err)
			}
			_ = os.Setenv(secretFlags[flag], value) // It fails only for a NUL, which no argument has.
		}
		binary, err := binaryPath()
		if err == nil {
			err = syscall.Exec(binary, args, os.Environ())
		}
		return fmt.Errorf("cannot run belay again to take its secrets out of the process list: %w; "+
			"use --token-file or --db-file", err)
	}
}

// withoutSecrets splits a command line, which flags has parsed, into its secrets by flag, and the rest.
func withoutSecrets(flags *pflag.FlagSet, args []string) (rest []string, secrets map[string]string) {
	secrets = map[string]string{}
	for len(args) > 0 && args[0] != "--" {
		word, isFlag := strings.CutPrefix(args[0], "--")
		name, _, joined := strings.Cut(word, "=")
		flag := flags.Lookup(name)
		length := 1
		isFlag = isFlag && flag != nil
		if isFlag && !joined && flag.NoOptDefVal == "" {
			length = min(2, len(args))
		}
		if isFlag && secretFlags[name] != "" && flag.Value.String() != "" {
			secrets[name] = flag.Value.String()
		} else {
			rest = append(rest, args[:length]...)
		}
		args = args[length:]
	}
	return append(rest, args...), secrets
}
