package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

func completionCommand() *cobra.Command {
	shells := []string{"bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:   "completion " + strings.Join(shells, "|"),
		Short: "Print a shell's completion script",
		Long: `Print the script with which a shell completes commands and flags. It also completes
the names of apps, slots, revisions, cells, tasks, volumes, tokens and secrets, if the
server answers within 2 seconds.`,
		Example: `  source <(belay completion bash)
  belay completion zsh > "${fpath[1]}/_belay"
  belay completion fish > ~/.config/fish/completions/belay.fish`,
		Args:      takes(argument{name: "the shell"}),
		ValidArgs: shells,
		RunE:      runCompletion,
	}
}

func runCompletion(command *cobra.Command, args []string) error {
	root := command.Root()
	out := command.OutOrStdout()
	switch args[0] {
	case "bash":
		return outputError(root.GenBashCompletionV2(out, true))
	case "zsh":
		return outputError(root.GenZshCompletion(out))
	case "fish":
		return outputError(root.GenFishCompletion(out, true))
	case "powershell":
		return outputError(root.GenPowerShellCompletionWithDesc(out))
	default:
		return usageError(command, "there is no completion for %q", args[0])
	}
}
