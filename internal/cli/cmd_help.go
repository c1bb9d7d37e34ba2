package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func init() {
	cobra.EnableCommandSorting = false // The help lists commands in the order in which people need them.
	cobra.AddTemplateFunc("flagLines", flagLines)
}

// usageTemplate is cobra's, with flags that wrap, and no form for a command that only has others under it.
func usageTemplate(root *cobra.Command) string {
	return strings.NewReplacer(
		".LocalFlags.FlagUsages", "flagLines .",
		"{{if .Runnable}}", "{{if and .Runnable (not .HasAvailableSubCommands)}}",
	).Replace(root.UsageTemplate())
}

// flagLines explains a command's flags, within the width of the terminal if there is one.
func flagLines(command *cobra.Command) string {
	width, _, _ := term.GetSize(int(os.Stdout.Fd())) // Without one it is 0, and nothing is wrapped.
	return command.LocalFlags().FlagUsagesWrapped(width)
}

func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "help [COMMAND]",
		Short:             "Explain a command",
		Example:           "  belay help apply",
		ValidArgsFunction: completeCommands,
		RunE:              runHelp,
	}
}

func completeCommands(command *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	if topic, _, err := command.Root().Find(args); err == nil {
		for _, child := range topic.Commands() {
			if child.IsAvailableCommand() {
				names = append(names, cobra.CompletionWithDesc(child.Name(), child.Short))
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func runHelp(command *cobra.Command, args []string) error {
	topic, rest, err := command.Root().Find(args)
	if err != nil {
		return asUsage(err)
	}
	if len(rest) > 0 {
		return Usagef("unknown command %q for %q", rest[0], topic.CommandPath())
	}
	topic.InitDefaultHelpFlag()
	if err := topic.Help(); err != nil {
		return fmt.Errorf("cannot show the help: %w", err)
	}
	return nil
}
