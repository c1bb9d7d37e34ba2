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
				return Usagef("there is no completion for %q; the form is: %s", args[0], form(command))
			}
		},
	}
}

// candidate is a name to offer, with a few words about it.
type candidate struct{ name, about string }

// source asks the server for names. It has no way to report an error, so it offers nothing then.
type source func(ctx context.Context, s *session, typed string) []candidate

// completeFirst completes a command's first argument.
func completeFirst(from source) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(command.Context(), from, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

func completeFlag(from source) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return completeFirst(from)(command, nil, typed)
	}
}

func completeRollback(
	command *cobra.Command, args []string, typed string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return completeFirst(apps)(command, args, typed)
	}
	revisions := func(ctx context.Context, s *session, _ string) []candidate {
		response, _ := call(ctx, s, cluster.ListRevisions, &apiv1.ListRevisionsRequest{App: args[0]})
		return each(response.GetRevisions(), func(r *apiv1.Revision) candidate {
			return candidate{strconv.Itoa(int(r.GetNumber())), word(r.GetState())}
		})
	}
	return complete(command.Context(), revisions, typed), cobra.ShellCompDirectiveNoFileComp
}

func complete(ctx context.Context, from source, typed string) []cobra.Completion {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	s := newSession(io.Discard, io.Discard)
	defer s.close()
	var completions []cobra.Completion
	for _, c := range from(ctx, s, typed) {
		if strings.HasPrefix(c.name, typed) {
			completions = append(completions, cobra.CompletionWithDesc(screen.Visible(c.name), screen.Visible(c.about)))
		}
	}
	return completions
}

func apps(ctx context.Context, s *session, _ string) []candidate {
	response, _ := call(ctx, s, cluster.ListApps, &apiv1.ListAppsRequest{})
	return each(response.GetApps(), func(app *apiv1.App) candidate {
		return candidate{app.GetName(), word(app.GetState())}
	})
}

// slots offers apps, and an app's slots once the slash is typed.
func slots(ctx context.Context, s *session, typed string) []candidate {
	name, _, indexed := strings.Cut(typed, "/")
	if !indexed {
		return apps(ctx, s, typed)
	}
	response, _ := call(ctx, s, cluster.GetStatus, &apiv1.GetStatusRequest{App: name})
	var found []candidate
	for index := range min(response.GetApp().GetInstances(), model.MaxInstances) {
		found = append(found, candidate{name: slotName(name, index)})
	}
	return found
}

func cells(ctx context.Context, s *session, _ string) []candidate {
	response, _ := call(ctx, s, cluster.ListCells, &apiv1.ListCellsRequest{})
	return each(response.GetCells(), func(cell *apiv1.Cell) candidate {
		return candidate{cell.GetName(), word(cell.GetState())}
	})
}

func tasks(offered func(*apiv1.Task) bool) source {
	return func(ctx context.Context, s *session, _ string) []candidate {
		response, _ := call(ctx, s, cluster.ListTasks, &apiv1.ListTasksRequest{})
		var found []candidate
		for _, task := range response.GetTasks() {
			if offered(task) {
				found = append(found, candidate{task.GetId(), taskOutcome(task)})
			}
		}
		return found
	}
}

// jobsOf offers the jobs of the app that a flag names.
func jobsOf(app *string) source {
	return func(ctx context.Context, s *session, _ string) []candidate {
		response, _ := call(ctx, s, cluster.GetStatus, &apiv1.GetStatusRequest{App: *app})
		return each(response.GetJobs(), func(job *apiv1.Job) candidate {
			return candidate{job.GetName(), job.GetSchedule()}
		})
	}
}

func volumes(ctx context.Context, s *session) []*apiv1.Volume {
	response, _ := call(ctx, s, cluster.ListVolumes, &apiv1.ListVolumesRequest{})
	return slices.SortedFunc(slices.Values(response.GetVolumes()), compareVolumes)
}

// volumeApps offers the apps that have volumes, deleted ones too.
func volumeApps(ctx context.Context, s *session, _ string) []candidate {
	return slices.Compact(each(volumes(ctx, s), func(v *apiv1.Volume) candidate { return candidate{name: v.GetApp()} }))
}

// removableVolumes offers the unused volumes that are not yet given: by ID, and by slot where that is clear.
func removableVolumes(given []string) source {
	return func(ctx context.Context, s *session, _ string) []candidate {
		all, inSlot := volumes(ctx, s), map[string]int{}
		for _, v := range all {
			inSlot[slotOf(v)]++
		}
		var found []candidate
		for _, v := range all {
			if v.GetState() == apiv1.VolumeState_VOLUME_STATE_USED || slices.Contains(given, v.GetId()) ||
				slices.Contains(given, slotOf(v)) {
				continue
			}
			about := word(v.GetState()) + ", on " + v.GetCell()
			if inSlot[slotOf(v)] == 1 {
				found = append(found, candidate{slotOf(v), about})
			}
			found = append(found, candidate{v.GetId(), slotOf(v) + ", " + about})
		}
		return found
	}
}

// membersOn offers the members whose volumes are on the cell in args, or all until that is typed.
func membersOn(args []string) source {
	return func(ctx context.Context, s *session, _ string) []candidate {
		var found []candidate
		for _, v := range volumes(ctx, s) {
			if v.GetState() == apiv1.VolumeState_VOLUME_STATE_USED && (len(args) == 0 || args[0] == v.GetCell()) {
				found = append(found, candidate{slotOf(v), "on " + v.GetCell()})
			}
		}
		return found
	}
}

// machines offers the names of cells and of routers, each once.
func machines(ctx context.Context, s *session, typed string) []candidate {
	found := cells(ctx, s, typed)
	response, _ := call(ctx, s, cluster.ListRouters, &apiv1.ListRoutersRequest{})
	for _, router := range response.GetRouters() {
		if !slices.ContainsFunc(found, func(c candidate) bool { return c.name == router.GetName() }) {
			found = append(found, candidate{router.GetName(), routerState(router)})
		}
	}
	return found
}

func tokens(ctx context.Context, s *session, _ string) []candidate {
	response, _ := call(ctx, s, cluster.ListTokens, &apiv1.ListTokensRequest{})
	return each(response.GetTokens(), func(t *apiv1.Token) candidate { return candidate{t.GetId(), word(t.GetRole())} })
}
