package cli

import (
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

// helpCommand is cobra's, but for its texts, and for an unknown command being an error.
func helpCommand(root *cobra.Command) *cobra.Command {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	root.RemoveCommand(help) // Root puts it in its group.
	help.Use = "help [COMMAND]"
	help.Short = "Explain a command"
	help.Long = ""
	help.Example = "  belay help apply"
	help.RunE = runHelp
	return help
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
	return topic.Help()
}
