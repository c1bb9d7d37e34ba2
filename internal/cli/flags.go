package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flagError rewords the refusal of a negative number, which pflag takes for a flag.
func flagError(command *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if rest := unknown.GetSpecifiedShortnames(); rest != "" && strings.Trim(rest, "0123456789") == "" {
			return usageError(command, "-%s is not a flag, and no argument may be negative", rest)
		}
	}
	return err
}

// choice is a flag's value that must be one of a few words.
type choice struct {
	value string
	words []string
}

func (c *choice) String() string { return c.value }

func (c *choice) Type() string { return strings.Join(c.words, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.words, value) {
		return fmt.Errorf("use %s", strings.Join(c.words, " or "))
	}
	c.value = value
	return nil
}

func addChoice(command *cobra.Command, name, shorthand, initial, usage string, words ...string) *choice {
	c := &choice{value: initial, words: words}
	command.Flags().VarP(c, name, shorthand, usage)
	cobra.CheckErr(command.RegisterFlagCompletionFunc(name,
		cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
	return c
}

// ParseVars reads the values of --var, each of the form K=V. Of two with one key, the later counts.
func ParseVars(pairs []string) (map[string]string, error) { return parsePairs("--var", pairs) }

func parsePairs(flag string, pairs []string) (map[string]string, error) {
	values := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, Usagef("%s %q is not of the form KEY=VALUE", flag, pair)
		}
		values[key] = value
	}
	return values, nil
}
