package cli

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/core/model"
)

// completionTimeout is how long the Tab key may hold up a shell.
const completionTimeout = 2 * time.Second

func completionCommand() *cobra.Command {
	shells := []string{"bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:   "completion " + strings.Join(shells, "|"),
		Short: "Print a shell's completion script",
		Long: "Print the script with which a shell completes commands, flags, and the names of\n" +
			"apps, cells and tasks.",
		Example: `  source <(belay completion bash)
  belay completion zsh > "${fpath[1]}/_belay"
  belay completion fish > ~/.config/fish/completions/belay.fish`,
		Args:      takes("the shell"),
		ValidArgs: shells,
		RunE: func(command *cobra.Command, args []string) error {
			root, out := command.Root(), command.OutOrStdout()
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
				return Usagef("there is no completion for %q; the form is: %s", args[0], usageForm(command))
			}
		},
	}
}

// candidate is a name to offer, with a few words about it.
type candidate struct{ name, description string }

// completer asks the server for names. It has no way to report an error, so it offers nothing then.
type completer func(ctx context.Context, s *session, typed string) []candidate

// completeFirst completes a command's first argument.
func completeFirst(from completer) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(command.Context(), from, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

func completeFlag(from completer) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return completeFirst(from)(command, nil, typed)
	}
}

func completeRollback(
	command *cobra.Command, args []string, typed string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return completeFirst(appCandidates)(command, args, typed)
	}
	revisions := func(ctx context.Context, s *session, _ string) []candidate {
		response, _ := call(ctx, s, rpc.ListRevisions, &apiv1.ListRevisionsRequest{App: args[0]})
		return mapSlice(response.GetRevisions(), func(r *apiv1.Revision) candidate {
			return candidate{strconv.Itoa(int(r.GetNumber())), enumWord(r.GetState())}
		})
	}
	return complete(command.Context(), revisions, typed), cobra.ShellCompDirectiveNoFileComp
}

func complete(ctx context.Context, from completer, typed string) []cobra.Completion {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	s := newSession(io.Discard, io.Discard)
	defer s.close()
	var completions []cobra.Completion
	for _, c := range from(ctx, s, typed) {
		if strings.HasPrefix(c.name, typed) {
			completions = append(completions, cobra.CompletionWithDesc(screen.Visible(c.name), screen.Visible(c.description)))
		}
	}
	return completions
}

func appCandidates(ctx context.Context, s *session, _ string) []candidate {
	response, _ := call(ctx, s, rpc.ListApps, &apiv1.ListAppsRequest{})
	return mapSlice(response.GetApps(), func(app *apiv1.App) candidate {
		return candidate{app.GetName(), enumWord(app.GetState())}
	})
}

// slotCandidates offers apps, and an app's slots once the slash is typed.
func slotCandidates(ctx context.Context, s *session, typed string) []candidate {
	name, _, indexed := strings.Cut(typed, "/")
	if !indexed {
		return appCandidates(ctx, s, typed)
	}
	response, _ := call(ctx, s, rpc.GetStatus, &apiv1.GetStatusRequest{App: name})
	var found []candidate
	for index := range min(response.GetApp().GetInstances(), model.MaxInstances) {
		found = append(found, candidate{name: slotName(name, index)})
	}
	return found
}

func cellCandidates(ctx context.Context, s *session, _ string) []candidate {
	response, _ := call(ctx, s, rpc.ListCells, &apiv1.ListCellsRequest{})
	return mapSlice(response.GetCells(), func(cell *apiv1.Cell) candidate {
		return candidate{cell.GetName(), enumWord(cell.GetState())}
	})
}

func taskCandidates(offered func(*apiv1.Task) bool) completer {
	return func(ctx context.Context, s *session, _ string) []candidate {
		response, _ := call(ctx, s, rpc.ListTasks, &apiv1.ListTasksRequest{})
		var found []candidate
		for _, task := range response.GetTasks() {
			if offered(task) {
				found = append(found, candidate{task.GetId(), taskOutcome(task)})
			}
		}
		return found
	}
}

// jobCandidates offers the jobs of the app that a flag names.
func jobCandidates(app *string) completer {
	return func(ctx context.Context, s *session, _ string) []candidate {
		response, _ := call(ctx, s, rpc.GetStatus, &apiv1.GetStatusRequest{App: *app})
		return mapSlice(response.GetJobs(), func(job *apiv1.Job) candidate {
			return candidate{job.GetName(), job.GetSchedule()}
		})
	}
}

func sortedVolumes(ctx context.Context, s *session) []*apiv1.Volume {
	response, _ := call(ctx, s, rpc.ListVolumes, &apiv1.ListVolumesRequest{})
	return slices.SortedFunc(slices.Values(response.GetVolumes()), compareVolumes)
}

// volumeAppCandidates offers the apps that have volumes, deleted ones too.
func volumeAppCandidates(ctx context.Context, s *session, _ string) []candidate {
	return slices.Compact(mapSlice(sortedVolumes(ctx, s), func(v *apiv1.Volume) candidate { return candidate{name: v.GetApp()} }))
}

// removableVolumeCandidates offers the unused volumes that are not yet given: by ID, and by slot where that is clear.
func removableVolumeCandidates(given []string) completer {
	return func(ctx context.Context, s *session, _ string) []candidate {
		all, inSlot := sortedVolumes(ctx, s), map[string]int{}
		for _, v := range all {
			inSlot[slotOf(v)]++
		}
		var found []candidate
		for _, v := range all {
			if v.GetState() == apiv1.VolumeState_VOLUME_STATE_USED || slices.Contains(given, v.GetId()) ||
				slices.Contains(given, slotOf(v)) {
				continue
			}
			about := enumWord(v.GetState()) + ", on " + v.GetCell()
			if inSlot[slotOf(v)] == 1 {
				found = append(found, candidate{slotOf(v), about})
			}
			found = append(found, candidate{v.GetId(), slotOf(v) + ", " + about})
		}
		return found
	}
}

// memberCandidates offers the members whose volumes are on the cell in args, or all until that is typed.
func memberCandidates(args []string) completer {
	return func(ctx context.Context, s *session, _ string) []candidate {
		var found []candidate
		for _, v := range sortedVolumes(ctx, s) {
			if v.GetState() == apiv1.VolumeState_VOLUME_STATE_USED && (len(args) == 0 || args[0] == v.GetCell()) {
				found = append(found, candidate{slotOf(v), "on " + v.GetCell()})
			}
		}
		return found
	}
}

// machineCandidates offers the names of cells and of routers, each once.
func machineCandidates(ctx context.Context, s *session, typed string) []candidate {
	found := cellCandidates(ctx, s, typed)
	response, _ := call(ctx, s, rpc.ListRouters, &apiv1.ListRoutersRequest{})
	for _, router := range response.GetRouters() {
		if !slices.ContainsFunc(found, func(c candidate) bool { return c.name == router.GetName() }) {
			found = append(found, candidate{router.GetName(), routerState(router)})
		}
	}
	return found
}

func tokenCandidates(ctx context.Context, s *session, _ string) []candidate {
	response, _ := call(ctx, s, rpc.ListTokens, &apiv1.ListTokensRequest{})
	return mapSlice(response.GetTokens(), func(t *apiv1.Token) candidate { return candidate{t.GetId(), enumWord(t.GetRole())} })
}
