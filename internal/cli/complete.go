package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/core/model"
)

// completionTimeout is how long the Tab key may hold up a shell.
const completionTimeout = 2 * time.Second

// candidate is a name to offer, with a few words about it.
type candidate struct{ name, description string }

// completer asks the server for names, given the arguments so far and what is typed of the next. It has no way to
// report an error, so it offers nothing then.
type completer func(ctx context.Context, s *session, args []string, typed string) []candidate

// completeAny completes a flag's value, or any of a command's arguments.
func completeAny(from completer) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		s := newSession(io.Discard, io.Discard)
		defer s.close()
		var completions []cobra.Completion
		for _, c := range from(ctx, s, args, typed) {
			if strings.HasPrefix(c.name, typed) {
				completion := cobra.CompletionWithDesc(screen.Visible(c.name), screen.Visible(c.description))
				completions = append(completions, completion)
			}
		}
		return completions, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeArgs completes each of a command's arguments with its own completer.
func completeArgs(wanted []argument) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) >= len(wanted) || wanted[len(args)].complete == nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeAny(wanted[len(args)].complete)(command, args, typed)
	}
}

var completeFiles = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)

func appCandidates(ctx context.Context, s *session, _ []string, _ string) []candidate {
	return mapSlice(tryList(ctx, s, rpc.ListApps).GetApps(), func(app *apiv1.App) candidate {
		return candidate{app.GetName(), enumWord(app.GetState())}
	})
}

// slotCandidates offers apps, and an app's slots once the slash is typed.
func slotCandidates(ctx context.Context, s *session, args []string, typed string) []candidate {
	name, _, indexed := strings.Cut(typed, "/")
	if !indexed {
		return appCandidates(ctx, s, args, typed)
	}
	var found []candidate
	for index := range min(s.tryStatus(ctx, name).GetApp().GetInstances(), model.MaxInstances) {
		found = append(found, candidate{name: slotName(name, index)})
	}
	return found
}

func revisionCandidates(ctx context.Context, s *session, args []string, _ string) []candidate {
	response, _ := call(ctx, s, rpc.ListRevisions, &apiv1.ListRevisionsRequest{App: args[0]})
	return mapSlice(response.GetRevisions(), func(r *apiv1.Revision) candidate {
		return candidate{fmt.Sprint(r.GetNumber()), enumWord(r.GetState())}
	})
}

func cellCandidates(ctx context.Context, s *session, _ []string, _ string) []candidate {
	return mapSlice(tryList(ctx, s, rpc.ListCells).GetCells(), func(cell *apiv1.Cell) candidate {
		return candidate{cell.GetName(), enumWord(cell.GetState())}
	})
}

// machineCandidates offers the names of cells and of routers, each once.
func machineCandidates(ctx context.Context, s *session, args []string, typed string) []candidate {
	found := cellCandidates(ctx, s, args, typed)
	for _, router := range tryList(ctx, s, rpc.ListRouters).GetRouters() {
		if !slices.ContainsFunc(found, func(c candidate) bool { return c.name == router.GetName() }) {
			found = append(found, candidate{router.GetName(), routerState(router)})
		}
	}
	return found
}

func taskCandidates(offered func(*apiv1.Task) bool) completer {
	return func(ctx context.Context, s *session, _ []string, _ string) []candidate {
		var found []candidate
		for _, task := range tryList(ctx, s, rpc.ListTasks).GetTasks() {
			if offered(task) {
				found = append(found, candidate{task.GetId(), taskOutcome(task)})
			}
		}
		return found
	}
}

// jobCandidates offers the jobs of the app that a flag names.
func jobCandidates(app *string) completer {
	return func(ctx context.Context, s *session, _ []string, _ string) []candidate {
		return mapSlice(s.tryStatus(ctx, *app).GetJobs(), func(job *apiv1.Job) candidate {
			return candidate{job.GetName(), job.GetSchedule()}
		})
	}
}

func secretCandidates(ctx context.Context, s *session, _ []string, _ string) []candidate {
	return mapSlice(tryList(ctx, s, rpc.ListSecrets).GetSecrets(), func(secret *apiv1.Secret) candidate {
		return candidate{secret.GetName(), fmt.Sprint("version ", secret.GetVersion())}
	})
}

func tokenCandidates(ctx context.Context, s *session, _ []string, _ string) []candidate {
	return mapSlice(tryList(ctx, s, rpc.ListTokens).GetTokens(), func(t *apiv1.Token) candidate {
		return candidate{t.GetId(), enumWord(t.GetRole())}
	})
}

func sortedVolumes(ctx context.Context, s *session) []*apiv1.Volume {
	return slices.SortedFunc(slices.Values(tryList(ctx, s, rpc.ListVolumes).GetVolumes()), compareVolumes)
}

// volumeAppCandidates offers the apps that have volumes, deleted ones too.
func volumeAppCandidates(ctx context.Context, s *session, _ []string, _ string) []candidate {
	return slices.Compact(mapSlice(sortedVolumes(ctx, s), func(v *apiv1.Volume) candidate {
		return candidate{name: v.GetApp()}
	}))
}

// removableVolumeCandidates offers the unused volumes that are not yet given: by ID, and by slot if it has only one.
func removableVolumeCandidates(ctx context.Context, s *session, given []string, _ string) []candidate {
	all := sortedVolumes(ctx, s)
	inSlot := map[string]int{}
	for _, v := range all {
		inSlot[slotOf(v)]++
	}
	var found []candidate
	for _, v := range all {
		if v.GetState() == volumeUsed || slices.Contains(given, v.GetId()) || slices.Contains(given, slotOf(v)) {
			continue
		}
		description := enumWord(v.GetState()) + ", on " + v.GetCell()
		if inSlot[slotOf(v)] == 1 {
			found = append(found, candidate{slotOf(v), description})
		}
		found = append(found, candidate{v.GetId(), slotOf(v) + ", " + description})
	}
	return found
}

// memberCandidates offers the members whose volumes are on the cell in args, or all until that is typed.
func memberCandidates(ctx context.Context, s *session, args []string, _ string) []candidate {
	var found []candidate
	for _, v := range sortedVolumes(ctx, s) {
		if v.GetState() == volumeUsed && (len(args) == 0 || args[0] == v.GetCell()) {
			found = append(found, candidate{slotOf(v), "on " + v.GetCell()})
		}
	}
	return found
}
